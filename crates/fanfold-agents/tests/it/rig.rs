//! The built-in agent in a scratch workspace, pointed at the scripted server.

use std::{fs, path::PathBuf, sync::Arc};

use fanfold_agents::{Builtin, BuiltinSetup};
use fanfold_core::{Backend, Call, CallId, Failure, Halt, Job, Turn};
use fanfold_models::{Router, RouterSetup};
use fanfold_testkit::{Recording, RecordingHost, Response, Server};
use fanfold_tools::Setup;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const INSTRUCTIONS: &str = "Indent with tabs.";

pub struct Rig {
    pub server: Server,
    pub backend: Builtin,
    folder: TempDir,
}

pub struct Attempt {
    pub result: Result<Value, Halt>,
    pub recording: Recording,
}

impl Attempt {
    #[track_caller]
    pub fn failure(&self) -> &Failure {
        let Err(Halt::Failed(failure)) = &self.result else { panic!("no failure: {:?}", self.result) };
        failure
    }
}

impl Rig {
    pub fn new(server: Server) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("work")).unwrap();
        let env = |name: &str| match name {
            "ANTHROPIC_BASE_URL" => Some(server.url()),
            "ANTHROPIC_API_KEY" => Some(server.key().to_owned()),
            _ => None,
        };
        let router = Router::new(RouterSetup {
            env: &env,
            config: &Default::default(),
            force_model: None,
            effort: None,
            default_model: None,
            provider: None,
            cache_dir: root.join("cache"),
            writable: Vec::new(),
        });
        let toolbox = Setup {
            guards: Arc::default(),
            skills: Arc::default(),
            workspace: root.join("work"),
            policy: Arc::default(),
            scratch: root.join("scratch"),
            home: None,
            hidden: Vec::new(),
            guests: Vec::new(),
            env: Vec::new(),
            // Commands run under the fanfold binary, so they are tested with that.
            helper: root.join("unused"),
        };
        let backend = Builtin::new(
            Arc::new(router),
            BuiltinSetup {
                servers: Vec::new(),
                instructions: INSTRUCTIONS.into(),
                toolbox,
                searxng_url: None,
                program_capacity: None,
                program_folder: "unused".into(),
            },
        );
        Self { server, backend, folder }
    }

    pub fn answering(responses: impl IntoIterator<Item = Response>) -> Self {
        Self::new(Server::sequence(responses))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub async fn run(&self, options: Value) -> Attempt {
        self.resume(options, &[], None).await
    }

    pub fn job(&self, options: Value) -> Job {
        Job { workspace: self.folder.path().canonicalize().unwrap().join("work"), ..job(&self.backend, options) }
    }

    pub async fn resume(&self, options: Value, turns: &[Turn], note: Option<&str>) -> Attempt {
        let job = Job { turns: turns.to_vec(), note: note.map(String::from), ..self.job(options) };
        attempt(&self.backend, job, &RecordingHost::new()).await
    }
}

pub fn call(options: Value) -> Call {
    Call { prompt: "Do the task.".into(), ..serde_json::from_value(options).unwrap() }
}

pub fn job(backend: &dyn Backend, options: Value) -> Job {
    let call = Arc::new(call(options));
    let (plan, policy) = (backend.plan(&call).unwrap(), Arc::default());
    Job {
        id: CallId(1),
        attempt: 1,
        call,
        plan,
        policy,
        workspace: PathBuf::new(),
        turns: Vec::new(),
        earlier: Vec::new(),
        note: None,
        posting: None,
    }
}

pub async fn attempt(backend: &dyn Backend, job: Job, host: &RecordingHost) -> Attempt {
    Attempt { result: backend.run(job, host).await, recording: host.recording() }
}

pub fn read(name: &str) -> Response {
    Response::tool("Read", json!({ "file_path": name }))
}
