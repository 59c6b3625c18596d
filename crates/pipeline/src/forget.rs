//! Dropping a sync.

use chferry_core::source::Source;
use chferry_core::{Context, Error, Result};

use crate::cluster::{self, Reach};
use crate::deliver::Outbox;
use crate::plan::Identity;
use crate::recover::{Purpose, take_over};
use crate::server::Server;
use crate::state::{Entry, SyncRecord};
use crate::{Destination, SyncId};

/// Frees what the sync holds at the source for the sake of `destination`, which need not answer, and stays as it is.
pub fn release(source: &mut dyn Source, id: &SyncId, destination: &Destination, context: &Context) -> Result<()> {
    let identity = Identity::new(id, &source.address(), destination)?;
    let known = Server::connect(destination, context, false).and_then(|server| identity.store().read(&server));
    crate::sync::introduce(source, &identity, &known.unwrap_or_default(), destination);
    source.release(context)
}

/// Forgets a sync's options and positions, and frees what it holds at the source. Its tables stay. Gives its name.
pub fn forget(source: &mut dyn Source, id: &SyncId, destination: &Destination, context: &Context) -> Result<String> {
    let identity = Identity::new(id, &source.address(), destination)?;
    let server = Server::connect(destination, context, false)?;
    let (server, known) = cluster::open(server, &identity.store(), None, destination, Reach::EveryShard)?;
    if !known.is_known() {
        return Err(Error::usage(format!("there is no sync `{}`", identity.name))
            .with_hint("`chferry status` lists the syncs; give the same --into or --name as when it ran"));
    }
    let outbox = Outbox::open(&destination.data_dir, &destination.label, &identity.name)?;
    let (writer, _, recovered) = take_over(server, identity.store(), &outbox, Purpose::Forget)?;
    let freed = writer.holding(|| {
        recovered.builds.values().try_for_each(|staging| writer.server.drop_table(&staging.name))?;
        crate::sync::introduce(source, &identity, &known, destination);
        source.release(context)?;
        writer.server.cluster.iter().try_for_each(|cluster| cluster.sign_post(&writer, false))
    });
    // The lease stays, so that epochs, and with them tokens, never repeat under this name.
    let dropped = SyncRecord { base_epoch: writer.epoch + 1, dropped: true, ..SyncRecord::default() };
    let entries = if freed.is_ok() { vec![Entry::Sync(&dropped)] } else { Vec::new() };
    freed.and(writer.release(true, &entries)).map(|()| identity.name)
}
