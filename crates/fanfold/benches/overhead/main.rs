//! What fanfold itself costs: the release binary against the scripted model server, which answers at once.
//!
//! `cargo bench --bench overhead` runs every case, or with `-- WORD` those that have the word in their name or their
//! table's. It needs Linux. `scripts/bench-peers` runs it with the real Claude Code beside fanfold.

mod meter;
mod paths;
mod peers;
mod scale;
mod stage;
mod table;

fn main() {
    meter::adopt_orphans();
    peers::compare();
    scale::measure();
    paths::measure();
}
