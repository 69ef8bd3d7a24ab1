//! Journals with damaged pages, and with events that make no sense.

use std::{fs, path::PathBuf};

use fanfold_core::{RunState, Seq, Stamped};
use fanfold_engine::{Journal, Past};
use fanfold_testkit::{fuzz, require};
use rusqlite::Connection;
use serde_json::{Value, json};

use super::folder;
use crate::rig::{Rig, Terminal};

/// A run of two legs that holds most kinds of event, and waits for an answer.
struct Specimen {
    rig: Rig,
    bytes: Vec<u8>,
}

impl Specimen {
    fn new() -> Self {
        let rig = Rig::new(
            r"phase('One'); log('é'); await fan(2); await agent('no'); await agent('Read flow.js\nWrite ~/out x\nWrite a b')
              await parallel([() => { throw 1 }]); await new Promise(done => setTimeout(done, 1)); phase('Two')
              const talk = fanfold.session(); await talk.send('one'); await talk.send('two')
              return [await fanfold.read('a'), await fanfold.ask('Ship it?', { choices: ['yes', 'no'] })]",
        );
        rig.reject("no");
        rig.launch(&["--arg", "a=1"]).expect_code(4);
        rig.resume(&[]).expect_code(4);
        let journal = folder(&rig).join("journal.db");
        Connection::open(&journal).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        Self { bytes: fs::read(journal).unwrap(), rig }
    }

    fn restore(&self, bytes: &[u8]) -> PathBuf {
        let journal = folder(&self.rig).join("journal.db");
        for extension in ["db-wal", "db-shm"] {
            let _ = fs::remove_file(journal.with_extension(extension));
        }
        fs::write(&journal, bytes).unwrap();
        journal
    }

    /// Puts back the journal, with a change to each `event` or each `turn`.
    fn alter(&self, column: &str, change: impl FnOnce(&mut Vec<Value>)) {
        let journal = Connection::open(self.restore(&self.bytes)).unwrap();
        journal.execute_batch("PRAGMA synchronous = OFF; BEGIN").unwrap();
        let mut select =
            journal.prepare(&format!("SELECT seq, {column} FROM {column}s WHERE {column} NOT NULL")).unwrap();
        let rows =
            select.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?.parse::<Value>().unwrap())));
        let (places, mut values): (Vec<i64>, Vec<Value>) = rows.unwrap().map(Result::unwrap).unzip();
        change(&mut values);
        for (seq, mut value) in places.iter().zip(values) {
            // Or it would be refused as out of place.
            if let Some(own) = value.get_mut("seq") {
                *own = json!(seq);
            }
            journal
                .execute(&format!("UPDATE {column}s SET {column} = ? WHERE seq = ?"), (value.to_string(), seq))
                .unwrap();
        }
        journal.execute_batch("COMMIT").unwrap();
    }

    /// Each either works or explains itself.
    fn try_every_command(&self) {
        let id = self.rig.id();
        for words in
            ["runs", "show ID", "show ID c4", "report ID --output ../page.html", "resume ID --plan", "resume ID"]
        {
            let output = self.rig.run(&words.replace("ID", &id).split(' ').collect::<Vec<_>>());
            let explains = [0, 3, 4].contains(&output.code) || output.stderr.contains("error");
            assert!(
                (0..=4).contains(&output.code) && explains && !output.stderr.contains("panicked"),
                "{words}: {output}"
            );
        }
        // A damaged transcript is sent as it is, and a provider would refuse it too.
        self.rig.server.take_refusals();
    }
}

#[test]
fn any_events_fold_into_a_state() {
    let (specimen, mut events) = (Specimen::new(), Vec::new());
    let journal = Journal::open(&specimen.restore(&specimen.bytes)).unwrap();
    journal.read_events(Seq::default(), |event| events.push(json!(event))).unwrap();
    fuzz(300, |mutator| {
        let (mut events, mut state, mut past) = (events.clone(), RunState::default(), Past::default());
        mutator.messages(&mut events);
        for event in events.into_iter().flat_map(serde_json::from_value::<Stamped>) {
            state.apply(&event);
            past.apply(&event);
        }
        assert!(state.all_calls().all(|call| call.cost <= state.ledger.billed));
    });
}

#[test]
fn calls_may_refer_to_one_that_is_not_on_record() {
    let specimen = Specimen::new();
    for (kind, fields) in [
        ("asked", json!({ "follows": "c99" })),
        ("asked", json!({ "reason": "changed", "was": "c99" })),
        ("log", json!({ "type": "retried", "call": "c3", "by": "c99" })),
    ] {
        specimen.alter("event", |events| {
            for event in events.iter_mut().filter(|event| event["type"] == kind) {
                event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            }
        });
        specimen.try_every_command();
    }
}

#[test]
fn commands_survive_damaged_pages() {
    let specimen = Specimen::new();
    fuzz(4, |mutator| {
        let mut bytes = specimen.bytes.clone();
        mutator.bytes(&mut bytes);
        specimen.restore(&bytes);
        specimen.try_every_command();
    });
}

#[test]
fn commands_survive_records_that_make_no_sense() {
    let specimen = Specimen::new();
    fuzz(4, |mutator| {
        let column = *mutator.pick(&["event", "event", "event", "turn"]);
        specimen.alter(column, |values| mutator.messages(values));
        specimen.try_every_command();
    });
}

#[test]
fn the_terminal_view_survives_events_that_make_no_sense() {
    if !require("tmux") {
        return;
    }
    let specimen = Specimen::new();
    fuzz(2, |mutator| {
        specimen.alter("event", |events| mutator.messages(events));
        let terminal = Terminal::shell(&specimen.rig, ["140", "30"], &format!("\"$0\" watch {}", specimen.rig.id()));
        if terminal.screen(|screen| screen.contains("? help") || screen.contains("exit ")).contains("? help") {
            terminal.tmux(&["send-keys", "j", "Enter", "j", "Enter", "h", "h", "o", "C-c"]);
        }
        let screen = terminal.screen(|screen| screen.lines().any(|line| line.starts_with("exit ")));
        assert!(!screen.contains("panicked"), "{screen}");
    });
}
