//! A real `nats-server` on loopback, with JetStream in a scratch folder.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Running, Sealed, require::locate, wait::PATIENCE, wait_until};

/// Killed when it is dropped.
pub struct Nats {
    process: Option<Running>,
    port: u16,
    folder: TempDir,
}

impl Nats {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// With more lines in its config file.
    pub fn with_config(config: &str) -> Self {
        let mut nats = Self { process: None, port: 0, folder: TempDir::new().expect("a scratch folder") };
        nats.write("more.conf", config);
        nats.launch("-1");
        nats
    }

    /// Three servers that copy every stream.
    pub fn cluster() -> [Self; 3] {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let ports = listeners.map(|listener| listener.local_addr().expect("a bound port").port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}")).join(", ");
        ports.map(|port| {
            let cluster = format!("name: test, listen: \"127.0.0.1:{port}\", routes: [{routes}]");
            Self::with_config(&format!("server_name: node{port}\ncluster {{ {cluster} }}"))
        })
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Its name in a cluster.
    pub fn name(&self) -> String {
        let info = self.session("").lines().map_while(Result::ok).next().expect("a greeting");
        let info: Value = serde_json::from_str(&info["INFO".len()..]).expect("JSON");
        info["server_name"].as_str().expect("a name").to_owned()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// On the same port, with the same disk.
    pub fn restart(&mut self) {
        self.kill();
        self.launch(&self.port.to_string());
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).expect("a scratch file");
    }

    fn launch(&mut self, port: &str) {
        self.write(
            "nats.conf",
            &format!("host: 127.0.0.1\nport: {port}\njetstream {{ store_dir: '.' }}\ninclude 'more.conf'\n"),
        );
        let mut command = Command::new(locate("nats-server").expect("a test checks with `require`"));
        command.env_clear().current_dir(self.folder.path()).args(["--config", "nats.conf"]);
        let process = self.process.insert(Running::start(command, None, PATIENCE));
        wait_until(|| process.stderr().contains("Server is ready") || process.has_ended());
        let log = process.stderr();
        let port =
            log.split("client connections on 127.0.0.1:").nth(1).and_then(|rest| rest.lines().next()?.parse().ok());
        self.port = port.unwrap_or_else(|| panic!("nats-server did not start:\n{log}"));
    }

    /// A client's connection, on which `commands` have been carried out.
    pub fn session(&self, commands: &str) -> BufReader<TcpStream> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).expect("a running server");
        socket.set_read_timeout(Some(PATIENCE)).expect("a socket");
        write!(socket, "CONNECT {{\"verbose\":false}}\r\n{commands}").expect("a running server");
        BufReader::new(socket)
    }

    /// What JetStream's API says of each stream, in order of name.
    pub fn streams(&self) -> Vec<Value> {
        let lines = self.session("SUB answer 1\r\nPUB $JS.API.STREAM.LIST answer 0\r\n\r\n").lines();
        let answer = lines.map_while(Result::ok).find(|line| line.starts_with('{')).expect("an answer");
        let mut answer: Value = serde_json::from_str(&answer).expect("JSON");
        serde_json::from_value(answer["streams"].take()).unwrap_or_default()
    }

    /// Whether any file of its store holds this text.
    pub fn stores(&self, text: &str) -> bool {
        let mut grep = Command::new("grep");
        grep.args(["-rqF", text]).arg(self.folder.path().join("jetstream")).status().expect("grep").success()
    }
}

impl Sealed {
    /// Starts `fanfold worker` on this machine, and waits until it is ready.
    #[track_caller]
    pub fn worker(&self, url: &str, flags: &[&str]) -> Running {
        let mut worker = self.spawn(&[&["worker", "--nats", url], flags].concat());
        wait_until(|| worker.stderr().contains("is ready") || worker.has_ended());
        assert!(!worker.has_ended(), "the worker did not start:\n{}", worker.stderr());
        worker
    }
}
