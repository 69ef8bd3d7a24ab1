//! The protocol as bytes: each message is a length and then JSON.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Request, Step};

pub type Length = [u8; 8];

/// Bounds what both sides keep for a script that makes a schema for each item.
const MAX_SHARED_SCHEMAS: usize = 256;

pub fn frame(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    const HEADER: usize = size_of::<Length>();
    let mut bytes = vec![0; HEADER];
    serde_json::to_writer(&mut bytes, message)?;
    let length = (bytes.len() - HEADER) as u64;
    bytes[..HEADER].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

/// A step in which each schema is written out once, so that ten thousand calls still share one copy on the far side.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    step: Step,
    /// For each call, the slot that its schema goes into or, if the call has none, comes from.
    slots: Vec<Option<usize>>,
}

impl From<Step> for Reply {
    fn from(step: Step) -> Self {
        Self { step, slots: Vec::new() }
    }
}

/// One side's memory of the schemas that have crossed.
#[derive(Default)]
pub struct SharedSchemas {
    slots: HashMap<usize, Arc<Value>>,
    sent: usize,
}

impl SharedSchemas {
    pub fn pack(&mut self, mut step: Step) -> Reply {
        let slots = schemas(&mut step).map(|schema| self.slot_for(schema)).collect();
        Reply { step, slots }
    }

    pub fn unpack(&mut self, Reply { mut step, slots }: Reply) -> Step {
        for (schema, slot) in schemas(&mut step).zip(slots) {
            match (&schema, slot) {
                (Some(schema), Some(slot)) => drop(self.slots.insert(slot, Arc::clone(schema))),
                (None, Some(slot)) => *schema = self.slots.get(&slot).cloned(),
                (_, None) => {}
            }
        }
        step
    }

    fn slot_for(&mut self, place: &mut Option<Arc<Value>>) -> Option<usize> {
        let schema = place.as_ref()?;
        if let Some((&slot, _)) = self.slots.iter().find(|(_, known)| Arc::ptr_eq(known, schema)) {
            *place = None;
            return Some(slot);
        }
        let slot = self.sent % MAX_SHARED_SCHEMAS;
        self.sent += 1;
        self.slots.insert(slot, Arc::clone(schema));
        Some(slot)
    }
}

fn schemas(step: &mut Step) -> impl Iterator<Item = &mut Option<Arc<Value>>> {
    step.requests.iter_mut().filter_map(|request| match request {
        Request::Agent { call, .. } => Some(&mut call.schema),
        _ => None,
    })
}
