//! What a destination has left in a file or a table. Whatever else is there belongs to somebody else, and stays.

use crate::{AssetKey, Digest, MaterializationId};

/// A file or a table, however a destination spells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub name: String,
    /// Tells a database server from its clones, whose tables have the same names. Empty for a file.
    pub server: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Content {
    /// The checksum of a file, or the number that PostgreSQL gave a table.
    pub stamp: String,
    /// How many of its rows puppi put there.
    pub rows: u64,
    /// The PostgreSQL transaction that wrote them all, if one did.
    pub transaction: Option<u64>,
    /// The sum, over those rows, of the transaction that wrote each. A row that others change no longer adds up.
    pub transaction_sum: Option<u64>,
    /// The writes whose rows it has had since it was last refreshed, oldest first. A batch stands for its base too.
    pub sent: Vec<(AssetKey, MaterializationId)>,
}

/// Beyond this many, the oldest writes are forgotten.
const MOST_SENT: usize = 1000;

impl Content {
    pub fn last_sent(&self) -> Option<MaterializationId> {
        self.sent.last().map(|(_, id)| *id)
    }

    pub fn may_have_forgotten(&self) -> bool {
        self.sent.len() == MOST_SENT
    }

    /// Notes the rows that a transaction added.
    pub fn note_added(&mut self, added: u64, transaction: Option<u64>) {
        let so_far = if self.rows == 0 { Some(0) } else { self.transaction_sum };
        self.transaction_sum = so_far.zip(transaction).map(|(sum, own)| sum.wrapping_add(own.wrapping_mul(added)));
        self.transaction = transaction.filter(|_| self.rows == 0);
        self.rows += added;
    }

    /// With `includes_last`, the write has every key of the one that was sent before it.
    pub fn note_sent(&mut self, key: &AssetKey, id: MaterializationId, includes_last: bool) {
        if includes_last || self.last_sent() == Some(id) {
            self.sent.pop();
        }
        self.sent.push((key.clone(), id));
        self.sent.drain(..self.sent.len().saturating_sub(MOST_SENT));
    }
}

/// It is saved just before a delivery commits, so a crash leaves the place with one content or the other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlaceRecord {
    pub destination: AssetKey,
    /// Fingerprints how the destination named the place then, and what it wrote there.
    pub address: Digest,
    pub before: Content,
    pub after: Content,
}

impl PlaceRecord {
    /// What puppi may have left there, the newer first. `finished` is whether the delivery is known to have committed.
    pub fn contents(&self, finished: bool) -> Vec<Content> {
        [&self.after, &self.before].into_iter().take(if finished { 1 } else { 2 }).cloned().collect()
    }
}
