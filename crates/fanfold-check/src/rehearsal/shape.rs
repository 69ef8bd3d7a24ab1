//! The shape of a run, from the agents that the rehearsals counted.

use std::collections::HashMap;

use super::Record;
use crate::{Growth, Row, Setting, Shape};

impl Record {
    pub fn shape(&self, setting: &dyn Setting) -> Shape {
        let sizes: Vec<_> = self.tallies.iter().map(|(size, _)| *size).collect();
        let (mut rows, mut places) = (Vec::new(), HashMap::new());
        for (column, (_, tallies)) in self.tallies.iter().enumerate() {
            for tally in tallies {
                let of_type = || setting.agent_type(tally.kind.agent_type.as_ref()?).ok()?.model.clone();
                let model = tally.kind.model.clone().or_else(of_type).unwrap_or_else(|| setting.default_model().into());
                let place = *places.entry((tally.kind.phase.clone(), model)).or_insert_with_key(|(phase, model)| {
                    let (phase, model, zeros) = (phase.clone(), model.clone(), vec![0; sizes.len()]);
                    rows.push(Row {
                        phase,
                        model,
                        agents: zeros.clone(),
                        prompt_bytes: zeros,
                        tools: false,
                        growth: Growth::Unknown,
                    });
                    rows.len() - 1
                });
                rows[place].agents[column] += tally.agents;
                rows[place].prompt_bytes[column] += tally.prompt_bytes;
                rows[place].tools |= tally.tools;
            }
        }
        rows.iter_mut().for_each(|row| row.growth = Growth::of(&row.agents, &sizes));
        Shape { sizes, rows }
    }
}
