//! Serving the page, and the runs that it asks for, on loopback.

mod api;
mod guard;

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, Weak},
};

use axum::{
    Json, Router,
    http::{StatusCode, header},
    middleware::{from_fn, from_fn_with_state},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use serde_json::json;
use tokio::net::TcpListener;

use super::{page, scene::Scene};
use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::{RunFolder, Runs},
};

pub struct Server {
    listener: TcpListener,
    port: u16,
    shared: Shared,
}

type Shared = Arc<Context>;

struct Context {
    machine: Machine,
    token: String,
    /// The run that the command named, which may be a folder kept anywhere.
    named: Option<RunFolder>,
    /// A run stays folded while a page is watching it.
    scenes: Mutex<HashMap<String, Weak<Mutex<Scene>>>>,
}

impl Server {
    /// With port 0, the system chooses one.
    pub async fn bind(port: u16, machine: &Machine, named: Option<RunFolder>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let context = Context { machine: machine.clone(), token: guard::new_token(), named, scenes: Mutex::default() };
        Ok(Self { port: listener.local_addr()?.port(), listener, shared: Arc::new(context) })
    }

    /// The token is in the fragment, which a browser sends nowhere.
    pub fn link(&self) -> String {
        let id = |run: &RunFolder| run.id.bytes().map(percent_encoded).collect::<String>();
        let run = self.shared.named.as_ref().map(|run| format!("run={}&", id(run))).unwrap_or_default();
        format!("http://127.0.0.1:{}/#{run}token={}", self.port, self.shared.token)
    }

    pub async fn serve(self) -> io::Result<()> {
        let page::Page { html, policy } = page::served();
        let routes = Router::new()
            .nest("/api", api::routes().layer(from_fn_with_state(self.shared.clone(), guard::has_token)))
            .route("/", get(([(header::CONTENT_SECURITY_POLICY, policy)], Html(html))))
            .layer(from_fn(guard::same_origin))
            .with_state(self.shared);
        axum::serve(self.listener, routes).await
    }
}

impl Context {
    /// By its whole id. A page never names a path.
    fn run(&self, id: &str) -> Result<RunFolder> {
        let named = self.named.clone().filter(|run| run.id == id);
        named
            .or_else(|| Runs::new(&self.machine).all().into_iter().find(|run| run.id == id))
            .ok_or_else(|| CommandError::refused(format!("there is no run `{id}`"), "choose one from the list"))
    }

    fn scene(&self, id: &str) -> Result<Arc<Mutex<Scene>>> {
        let mut scenes = self.scenes.lock().expect("no fold has panicked");
        if let Some(scene) = scenes.get(id).and_then(Weak::upgrade) {
            return Ok(scene);
        }
        let scene = Arc::new(Mutex::new(Scene::open(self.run(id)?)?));
        scenes.insert(id.to_owned(), Arc::downgrade(&scene));
        Ok(scene)
    }
}

impl IntoResponse for CommandError {
    fn into_response(self) -> Response {
        refusal(StatusCode::BAD_REQUEST, &self.detail.message, self.detail.hint.as_deref().unwrap_or_default())
    }
}

fn refusal(status: StatusCode, cause: &str, remedy: &str) -> Response {
    (status, Json(json!({ "cause": cause, "remedy": remedy }))).into_response()
}

/// A copied run's folder may have any name.
fn percent_encoded(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
}
