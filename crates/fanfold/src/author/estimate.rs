//! What a workflow may cost: the agents that its rehearsals counted, times a guess at what one agent uses.

use fanfold_check::{Row, Shape};
use fanfold_core::{Cost, Usage};
use fanfold_models::{Router, Wanted};

const SYSTEM_TOKENS: u64 = 3_000;
const BYTES_PER_TOKEN: u64 = 4;

/// Tokens are for each turn. The figures are assumed, not measured.
struct Appetite {
    turns: u64,
    /// Tool results, or the earlier answers for which a rehearsal has only placeholders.
    reads: u64,
    writes: u64,
}

/// The light agent, and the heavy one.
const WITH_TOOLS: [Appetite; 2] =
    [Appetite { turns: 3, reads: 1_500, writes: 300 }, Appetite { turns: 25, reads: 3_000, writes: 800 }];
const WITHOUT_TOOLS: [Appetite; 2] =
    [Appetite { turns: 1, reads: 0, writes: 200 }, Appetite { turns: 1, reads: 20_000, writes: 4_000 }];

/// From light agents on the shortest lists to heavy ones on the longest. `None` if some model cannot be had here.
pub fn range(shape: &Shape, router: &Router) -> Option<[Cost; 2]> {
    let mut range = [Cost::ZERO; 2];
    for row in &shape.rows {
        let route = router.plan(Wanted { model: Some(&row.model), tools: row.tools, ..Wanted::default() }).ok()?;
        let [light, heavy] = if row.tools { &WITH_TOOLS } else { &WITHOUT_TOOLS };
        let price = |usage| router.bill(&route, "", usage).cost;
        range[0] += costs(row, light, &price).min()?;
        range[1] += costs(row, heavy, &price).max()?;
    }
    Some(range)
}

/// At each list length.
fn costs(row: &Row, appetite: &Appetite, price: &impl Fn(Usage) -> Cost) -> impl Iterator<Item = Cost> {
    row.agents.iter().zip(&row.prompt_bytes).map(move |(agents, bytes)| {
        let opening = SYSTEM_TOKENS + bytes.checked_div(agents * BYTES_PER_TOKEN).unwrap_or_default();
        let turn = |turn| Usage {
            input_tokens: 0,
            cache_read_tokens: if turn == 0 { 0 } else { opening + turn * (appetite.reads + appetite.writes) },
            cache_write_tokens: appetite.reads + if turn == 0 { opening } else { appetite.writes },
            output_tokens: appetite.writes,
        };
        let each: Cost = (0..appetite.turns).map(turn).map(price).sum();
        Cost::from_nanos(each.nanos().saturating_mul(*agents))
    })
}
