//! Named places where a test can end or pause the process. Without the `failpoints` feature they do nothing.
//!
//! `CHFERRY_FAILPOINT=NAME[:N][:pause]` sends the process SIGKILL (or SIGSTOP) the Nth time that it passes `NAME`.
//! With `:panic`, the thread panics instead.

macro_rules! failpoints {
    ($($name:ident: $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Failpoint {
            $(#[doc = $meaning] $name,)*
        }

        impl Failpoint {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

failpoints! {
    LeaseClaimed: "The lease is ours; nothing is recovered yet.",
    OutboxReplayed: "After an unclean end, the outbox's blocks and checkpoints have been sent again.",
    Fenced: "After a lost outbox, the earlier writer is shut out; its rows are still there.",
    Rebased: "After an unclean end, the state is rewritten under the new epoch; nothing is undone yet.",
    StagingResumed: "An interrupted build's table is renamed and cut back to its checkpoint.",
    StagingCreated: "A staging table exists, and is empty.",
    StagingCopied: "A staging table is copied into a wider one; both exist.",
    ColumnsAdded: "New columns are in the table, but not in its view.",
    BlockHeld: "A block is in the outbox, and no checkpoint covers it.",
    CommitOnDisk: "A checkpoint and its blocks are in the outbox; none is shipped.",
    BeforeInsert: "A block is about to be sent.",
    AfterInsert: "The server has acknowledged a block; it is not crossed off.",
    BeforeCheckpoint: "All blocks of a checkpoint are acknowledged; it is not in ClickHouse.",
    AfterCheckpoint: "A checkpoint is in ClickHouse, and still in the outbox.",
    BeforeSwap: "A build is whole and checkpointed; readers still see the old table.",
    AfterSwap: "The new table is published; the old one is not dropped.",
    BeforeRelease: "All work is done; the lease is still held.",
}

impl Failpoint {
    #[cfg(not(feature = "failpoints"))]
    #[inline(always)]
    pub(crate) fn pass(self) {}

    #[cfg(feature = "failpoints")]
    pub(crate) fn pass(self) {
        use std::sync::atomic::{AtomicU32, Ordering};
        static PASSES: AtomicU32 = AtomicU32::new(0);

        let setting = std::env::var("CHFERRY_FAILPOINT").unwrap_or_default();
        let mut parts = setting.split(':');
        if parts.next() != Some(&format!("{self:?}")) {
            return;
        }
        let wanted = parts.next().and_then(|count| count.parse().ok()).unwrap_or(1);
        if PASSES.fetch_add(1, Ordering::SeqCst) + 1 == wanted {
            assert!(!setting.ends_with(":panic"), "a fault that a test asked for");
            // SAFETY: raising a signal touches no memory of ours.
            unsafe { libc::raise(if setting.ends_with(":pause") { libc::SIGSTOP } else { libc::SIGKILL }) };
        }
    }
}
