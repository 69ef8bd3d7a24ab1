//! A cost ceiling that many runs share, over any 24 hours. It is kept on disk, so a restart does not refill it.
//!
//! A leg draws its allowance before it starts. Once it is over, it counts at what its journal says that it spent.

use std::path::Path;

use fanfold_core::{Cost, Ending, Pause, RunState};
use fanfold_engine::wall_clock;
use rusqlite::{Connection, TransactionBehavior, params};

use crate::{error::Result, runs::RunFolder, store::database};

const DAY_MS: u64 = 24 * 3_600_000;

/// `cost` is the allowance until `ended_at` is set. `before` is what the run's earlier legs had spent.
const TABLE: &str = "CREATE TABLE IF NOT EXISTS legs (run TEXT NOT NULL, before REAL NOT NULL, cost REAL NOT NULL, \
                     ended_at INTEGER, ran_out INTEGER)";

pub struct Purse(Connection);

/// The last 24 hours.
pub struct Balance {
    /// With the whole allowance of each leg that is under way.
    pub spent: Cost,
    pub under_way: usize,
    /// When the oldest of that spending ceases to count.
    pub refills_at: Option<u64>,
}

impl Purse {
    pub fn open(folder: &Path) -> Result<Self> {
        database(folder, "purse.db", TABLE).map(Self)
    }

    /// Closes the account of each leg that `is_over`.
    pub fn settle(&mut self, is_over: impl Fn(&RunFolder) -> bool) -> Result<Balance> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let balance = settle(&transaction, is_over)?;
        Ok(transaction.commit().map(|()| balance)?)
    }

    /// Settles, and sets aside what `allowance` decides on for the next leg of `run`, whose lock the caller holds.
    /// Returns the run's ceiling.
    pub fn draw(
        &mut self,
        (run, state): (&RunFolder, &RunState),
        is_over: impl Fn(&RunFolder) -> bool,
        allowance: impl FnOnce(Balance) -> Result<Cost>,
    ) -> Result<Cost> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let allowance = allowance(settle(&transaction, |other| other.id == run.id || is_over(other))?)?;
        let before = committed(state);
        let row = params![place(run), before.dollars(), allowance.dollars()];
        transaction.execute("INSERT INTO legs VALUES (?, ?, ?, NULL, NULL)", row)?;
        Ok(transaction.commit().map(|()| before + allowance)?)
    }

    /// The last 24 hours as they would be if every leg ended now.
    pub fn spent_so_far(&mut self) -> Result<Cost> {
        let rolled_back = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        Ok(settle(&rolled_back, |_| true)?.spent)
    }

    pub fn has_paid_for(&self, run: &RunFolder) -> Result<bool> {
        Ok(self.0.prepare("SELECT 1 FROM legs WHERE run = ?")?.exists([place(run)])?)
    }

    /// The runs whose last leg paused for want of money, earliest first.
    pub fn ran_out(&self) -> Result<Vec<RunFolder>> {
        let sql = "SELECT run FROM legs WHERE ran_out AND rowid IN (SELECT max(rowid) FROM legs GROUP BY run) \
                   ORDER BY rowid";
        let folder = |row: &rusqlite::Row| row.get::<_, String>(0).map(|path| RunFolder::at(path.into()));
        Ok(self.0.prepare(sql)?.query_map([], folder)?.collect::<Result<_, _>>()?)
    }
}

/// How shared records name a run, whichever way it was reached.
pub fn place(run: &RunFolder) -> String {
    run.path.canonicalize().as_ref().unwrap_or(&run.path).to_string_lossy().into_owned()
}

/// The most that a run can have cost so far.
pub fn committed(state: &RunState) -> Cost {
    state.ledger.spent() + state.ledger.reserved + state.ledger.allowed
}

fn settle(connection: &Connection, is_over: impl Fn(&RunFolder) -> bool) -> Result<Balance> {
    let open: Vec<(i64, String, f64, f64)> = connection
        .prepare("SELECT rowid, run, before, cost FROM legs WHERE ended_at IS NULL")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (row, path, before, allowance) in open {
        let run = RunFolder::at(path.into());
        if is_over(&run) {
            let (cost, at, ran_out) = match run.state() {
                Ok(state) => {
                    let ran_out = matches!(state.ending, Some(Ending::Paused(Pause::MaxCost { .. })));
                    (committed(&state) - before.into(), state.last_at, ran_out)
                }
                // A run that has been deleted may have spent all that it had.
                Err(_) => (allowance.into(), wall_clock(), false),
            };
            let sql = "UPDATE legs SET cost = ?, ended_at = ?, ran_out = ? WHERE rowid = ?";
            connection.execute(sql, params![cost.dollars(), at as i64, ran_out, row])?;
        }
    }
    let sql = "SELECT total(cost), count(*) - count(ended_at), min(ended_at) FILTER (WHERE cost > 0) FROM legs \
               WHERE ended_at IS NULL OR ended_at > ?";
    let since = wall_clock().saturating_sub(DAY_MS) as i64;
    let (spent, under_way, oldest): (f64, u32, Option<i64>) =
        connection.query_row(sql, [since], |row| row.try_into())?;
    Ok(Balance { spent: spent.into(), under_way: under_way as usize, refills_at: oldest.map(|at| at as u64 + DAY_MS) })
}
