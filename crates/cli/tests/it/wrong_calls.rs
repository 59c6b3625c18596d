//! Calls that no retry can help end with status 2, and say what to change.

use crate::support::Site;

#[test]
fn a_clause_that_the_server_refuses_names_the_options() {
    let site = Site::new();
    site.write("t.csv", "id,name\n1,a\n");
    for option in ["--order-by nothing(id)", "--partition-by toYYYYMM(name)", "--ttl 'id +'", "--ttl name"] {
        site.run(&format!("sync t.csv {option}"), 2).says("check --order-by");
        site.check_tables(&[]);
    }
    site.run("sync t.csv", 0);
}

#[test]
fn a_pattern_that_the_shell_has_expanded_gets_a_tip() {
    let site = Site::new();
    ["a.csv", "b.csv"].into_iter().for_each(|name| site.write(name, "id\n1\n"));
    site.run("sync a.csv b.csv", 2).says("put a pattern in quotes");
    site.run("sync a.csv --nothing", 2).never_says("put a pattern in quotes");
}
