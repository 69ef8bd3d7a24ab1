//! What the page asks for.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    http::header,
    response::IntoResponse,
    routing::{get, post},
};
use fanfold_core::{CallId, Seq};
use serde::Deserialize;
use serde_json::Value;

use super::Shared;
use crate::{
    error::Result,
    runs::{Runs, steer},
    web::{
        picture::Picture,
        scene::{Scene, Transcripts},
    },
};

const POLL: Duration = Duration::from_millis(250);
/// A picture takes time in proportion to its calls, here and in the page, so a large live run is drawn less often.
const POLL_A_CALL: Duration = Duration::from_micros(100);
const LONGEST_POLL: Duration = Duration::from_secs(3);
/// How often a live run is drawn again while nothing happens in it.
const TICK: Duration = Duration::from_secs(1);
const MOST_RUNS_LISTED: usize = 200;

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/runs", get(list))
        .route("/runs/{id}", get(follow))
        .route("/runs/{id}/script", get(script))
        .route("/runs/{id}/calls/{call}", get(transcript))
        .route("/runs/{id}/steer", post(steer))
}

async fn list(State(shared): State<Shared>) -> Json<Vec<Value>> {
    let runs = Runs::new(&shared.machine).all().into_iter().take(MOST_RUNS_LISTED);
    Json(runs.filter_map(|run| Some(run.overview().ok()??.to_json(&run.id))).collect())
}

/// Lines of JSON: the whole picture, and then what changes in it.
async fn follow(State(shared): State<Shared>, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let scene = shared.scene(&id)?;
    // An error can be told only before the stream begins. One that comes later ends it, and the page asks again.
    current(&scene, |_| Ok(()))?;
    let feed = Feed { scene, sent: Picture::default(), drawn: None, rest: Duration::ZERO };
    let lines = futures_util::stream::unfold(feed, async |mut feed| {
        let line = feed.next().await.ok()?;
        Some((Ok::<_, Infallible>(line), feed))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

struct Feed {
    scene: Arc<Mutex<Scene>>,
    sent: Picture,
    drawn: Option<((Seq, bool), Instant)>,
    /// Before the next look.
    rest: Duration,
}

impl Feed {
    async fn next(&mut self) -> Result<String> {
        loop {
            tokio::time::sleep(self.rest).await;
            let mut scene = self.scene.lock().expect("no fold has panicked");
            let version @ (_, live) = scene.catch_up()?;
            self.rest = (POLL_A_CALL * scene.follower.state().calls().len() as u32).clamp(POLL, LONGEST_POLL);
            if self.drawn.is_none_or(|(drawn, at)| drawn != version || (live && at.elapsed() >= TICK)) {
                let picture = Picture::of(&scene, true);
                let line = serde_json::to_string(&picture.since(&self.sent)).expect("a picture is plain data");
                (self.sent, self.drawn) = (picture, Some((version, Instant::now())));
                return Ok(line + "\n");
            }
        }
    }
}

async fn script(State(shared): State<Shared>, Path(id): Path<String>) -> Result<Json<Value>> {
    current(&*shared.scene(&id)?, |scene| scene.script(true)).map(Json)
}

async fn transcript(
    State(shared): State<Shared>,
    Path((id, call)): Path<(String, CallId)>,
) -> Result<Json<Transcripts>> {
    current(&*shared.scene(&id)?, |scene| scene.transcripts([call])).map(Json)
}

fn current<T>(scene: &Mutex<Scene>, read: impl FnOnce(&Scene) -> Result<T>) -> Result<T> {
    let mut scene = scene.lock().expect("no fold has panicked");
    scene.catch_up()?;
    read(&scene)
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Steering {
    Pause { call: Option<CallId> },
    Stop { call: Option<CallId> },
    Retry { call: Option<CallId> },
    Answer { call: CallId, text: String },
}

/// Gives what was done, as a phrase.
async fn steer(
    State(shared): State<Shared>,
    Path(id): Path<String>,
    Json(asked): Json<Steering>,
) -> Result<Json<String>> {
    let run = &shared.run(&id)?;
    Ok(Json(match asked {
        Steering::Pause { call } => steer::pause(run, call).await?,
        Steering::Stop { call } => steer::stop(run, call).await?,
        Steering::Retry { call } => steer::retry(run, call, &shared.machine).await?,
        Steering::Answer { call, text } => {
            let answered = steer::answer(run, Some(&call.to_string()), &text).await?;
            format!("{answered}{}", if answered.heard { "" } else { "; resume the run to go on" })
        }
    }))
}
