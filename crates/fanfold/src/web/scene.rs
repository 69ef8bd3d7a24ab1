//! One run as the page needs it, kept up to date.

use std::{collections::BTreeMap, fs, path::Path};

use fanfold_core::{CallId, Digest, Event, Seq, decode_text};
use serde::Serialize;
use serde_json::{Value, json};

use super::timeline::Timeline;
use crate::{
    author::waiting_draft,
    error::{CommandError, Result},
    runs::{
        Follower, RunFolder,
        transcript::{self, Entry},
    },
};

pub struct Scene {
    pub follower: Follower,
    pub timeline: Timeline,
    /// In dollars.
    pub saved_by_cache: f64,
}

#[derive(Default, Serialize)]
pub struct Transcripts {
    calls: BTreeMap<CallId, Vec<Entry>>,
    systems: BTreeMap<Digest, String>,
}

impl Scene {
    pub fn open(run: RunFolder) -> Result<Self> {
        let mut scene = Self { follower: Follower::new(run)?, timeline: Timeline::default(), saved_by_cache: 0.0 };
        scene.catch_up()?;
        Ok(scene)
    }

    /// Returns a value that differs whenever the run does.
    pub fn catch_up(&mut self) -> Result<(Seq, bool)> {
        self.follower.poll_with(|stamped| {
            self.timeline.apply(stamped);
            if let Event::Billed { bill, .. } = &stamped.event {
                self.saved_by_cache += bill.cache_saving;
            }
        })?;
        Ok((self.follower.seq(), self.follower.is_live()))
    }

    /// The script as the latest leg ran it, or the draft that waits for approval, sound or not.
    pub fn script(&self, with_args: bool) -> Result<Value> {
        let Some(launch) = &self.follower.state().launch else { return Ok(Value::Null) };
        let name = |path: &Path| path.file_name().map(|name| name.to_string_lossy().into_owned());
        if let Some(path) = waiting_draft(self.follower.run(), self.follower.state())? {
            let source = fs::read(&path).ok().and_then(|bytes| decode_text(&bytes)).ok_or_else(|| {
                CommandError::failed(format!("cannot read {} as text", path.display()), "save it as UTF-8")
            })?;
            return Ok(json!({ "file": name(&path), "source": source, "args": null }));
        }
        let journal = self.follower.journal();
        let args = launch.args.filter(|_| with_args).map(|digest| journal.json(digest)).transpose()?;
        Ok(json!({
            "file": launch.script_path.as_deref().and_then(name),
            "source": journal.text(launch.script)?,
            "args": args.map(|args| format!("{args:#}")),
        }))
    }

    pub fn transcripts(&self, calls: impl IntoIterator<Item = CallId>) -> Result<Transcripts> {
        let mut transcripts = Transcripts::default();
        for id in calls {
            let unknown = || CommandError::refused(format!("this run has no call {id}"), "choose one on the timeline");
            let call = self.follower.state().call(id).ok_or_else(unknown)?;
            let turns = self.follower.journal().turns(id, Seq::default())?;
            let entries = transcript::entries(call, turns, self.timeline.track(id).value.as_ref());
            for entry in &entries {
                if let Entry::System { digest, preamble, .. } = entry {
                    transcripts.systems.entry(*digest).or_insert_with(|| preamble.system.clone());
                }
            }
            transcripts.calls.insert(id, entries);
        }
        Ok(transcripts)
    }
}
