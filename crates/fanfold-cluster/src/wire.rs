//! What a run and its workers say to each other.

use std::path::{Path, PathBuf};

use fanfold_core::{Activity, Ban, Bill, Cost, Digest, Footprint, Halt, Job, Turn};
use fanfold_workspace::Bundle;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub job: Job,
    /// The object that holds the run's [`Brief`](crate::Brief).
    pub brief: Digest,
    /// Differs for each leg, so that a worker forgets a refused key or a spent quota when the run is resumed.
    pub leg: u64,
    pub bans: Vec<Rule>,
    /// `None` for an agent with no tools.
    pub files: Option<Files>,
    pub orders: Orders,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Files {
    /// Where they are on the run's machine. The job's workspace is this folder, or lies in it.
    pub top: PathBuf,
    /// The objects whose bundles bring the snapshot, which is the last.
    pub chain: Vec<String>,
}

/// A [`Ban`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Rule(String, bool, String, PathBuf);

impl Rule {
    /// For a repository that was at `from`, and is at `to`.
    pub fn rebase(&mut self, from: &Path, to: &Path) {
        if let Ok(inside) = self.3.strip_prefix(from) {
            self.3 = to.components().chain(inside.components()).collect();
        }
    }
}

impl From<&Ban> for Rule {
    fn from(Ban { rule, asks, source, root }: &Ban) -> Self {
        Self(rule.to_string(), *asks, source.clone(), root.clone())
    }
}

impl TryFrom<Rule> for Ban {
    type Error = String;

    fn try_from(Rule(rule, asks, source, root): Rule) -> Result<Self, String> {
        Ok(Self { rule: rule.parse()?, asks, source, root })
    }
}

/// All that the run has to say about a posting. Each one replaces those before it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// The most that the posting may spend in all, until it asks again.
    pub limit: Cost,
    /// How many times it had asked when that was set.
    pub asks: u32,
    pub level: Level,
    pub hurries: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    #[default]
    Go,
    /// Finish what is under way, and begin nothing.
    Pause,
    Cancel,
}

impl Orders {
    /// Orders can arrive twice, and in any order.
    pub fn absorb(&mut self, other: Self) {
        (self.asks, self.limit) = (self.asks, self.limit).max((other.asks, other.limit));
        (self.level, self.hurries) = (self.level.max(other.level), self.hurries.max(other.hurries));
    }

    /// What is left of the limit.
    pub fn allowance(&self, account: &Account) -> Cost {
        if self.asks == account.asks { self.limit - account.spent } else { Cost::ZERO }
    }
}

/// One message of a log. It counts as a whole or not at all, so a turn is never parted from its bill or its files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The sequence number of the entry before it, or 0.
    pub after: u64,
    pub reports: Vec<Report>,
    pub change: Option<Change>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    pub commit: String,
    #[serde(with = "binary")]
    pub base64: Vec<u8>,
}

impl From<Change> for Bundle {
    fn from(Change { commit, base64: bytes }: Change) -> Self {
        Self { commit, bytes }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Report {
    /// A worker takes the posting up, or over. `pen` tells this claim from any other by the same worker.
    Claimed {
        worker: String,
        pen: u64,
    },
    Reserved(Cost),
    Billed(Bill),
    /// Gives back what is left of the allowance, and asks for another unless `most` is zero.
    Wants {
        least: Cost,
        most: Cost,
    },
    Recorded(Turn, Footprint),
    Progress(Activity),
    Notice(String),
    Ended(Result<Value, Halt>),
}

/// A posting's money. The run and each worker fold the log into the same one.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    /// Billed or lost.
    pub spent: Cost,
    reserved: Cost,
    pub asks: u32,
}

impl Account {
    /// Gives what the report shows to be lost in flight.
    pub fn enter(&mut self, report: &Report) -> Cost {
        let mut lost = Cost::ZERO;
        match report {
            Report::Reserved(cost) => self.reserved = *cost,
            Report::Billed(bill) => {
                let reserved = std::mem::take(&mut self.reserved);
                lost = if bill.lost { reserved - bill.cost } else { Cost::ZERO };
                self.spent += bill.cost;
            }
            Report::Claimed { .. } | Report::Ended(_) => lost = std::mem::take(&mut self.reserved),
            Report::Wants { .. } => self.asks += 1,
            Report::Recorded(..) | Report::Progress(_) | Report::Notice(_) => {}
        }
        self.spent += lost;
        lost
    }
}

pub(crate) mod binary {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
