//! The cases of every source, as one list on the command line.

use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::{cases, dashboard, mongodb, mysql, network, opensearch, postgres, webhook};

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    File(cases::Case),
    Network(network::Case),
    Postgres(postgres::Case),
    MySql(mysql::Case),
    MongoDb(mongodb::Case),
    OpenSearch(opensearch::Case),
    Webhook(webhook::Case),
    Dashboard(dashboard::Case),
}

impl Choice {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

impl ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Choice>> = LazyLock::new(|| {
            [
                all(Choice::File),
                all(Choice::Network),
                all(Choice::Postgres),
                all(Choice::MySql),
                all(Choice::MongoDb),
                all(Choice::OpenSearch),
                all(Choice::Webhook),
                all(Choice::Dashboard),
            ]
            .concat()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::File(case) => case.to_possible_value(),
            Self::Network(case) => case.to_possible_value(),
            Self::Postgres(case) => case.to_possible_value(),
            Self::MySql(case) => case.to_possible_value(),
            Self::MongoDb(case) => case.to_possible_value(),
            Self::Dashboard(case) => case.to_possible_value(),
            Self::OpenSearch(case) => case.to_possible_value(),
            Self::Webhook(case) => case.to_possible_value(),
        }
    }
}

fn all<C: ValueEnum>(choice: fn(C) -> Choice) -> Vec<Choice> {
    C::value_variants().iter().cloned().map(choice).collect()
}
