use std::{
    net::{TcpListener, UdpSocket},
    os::unix::net::UnixListener,
};

use fanfold_core::{Permission, Sandbox};
use fanfold_testkit::require;

use crate::site::{Checked, READ_ONLY, SECRET, Site, has_bubblewrap, sandboxes};

#[tokio::test]
async fn a_write_outside_is_denied_with_the_folder_to_allow() {
    if !has_bubblewrap() {
        return;
    }
    for allowed in [false, true] {
        let mut site = Site::new(Sandbox::Full);
        let outside = site.root.join("outside");
        site.policy().allow_write.extend(allowed.then(|| outside.clone()));
        let output = site.bash("touch ../outside/new").await;
        assert_eq!(outside.join("new").exists(), allowed);
        if !allowed {
            assert_eq!(output.denied(), Some(Permission::Write(outside)));
            assert!(output.error().contains("--allow-write") && output.footprint.command_failed);
        }
    }
}

#[tokio::test]
async fn commands_have_no_privileges() {
    if !has_bubblewrap() {
        return;
    }
    let output =
        Site::new(Sandbox::Full).bash("grep CapEff /proc/self/status; ! test -w /proc/sys/kernel/hostname").await;
    assert_eq!(output.ok(), "CapEff:\t0000000000000000\n");
    // Root would read this with its capabilities.
    let site = Site::new(Sandbox::ReadOnly);
    site.host("touch closed; chmod 0 closed");
    assert!(site.bash("cat closed").await.error().contains("Permission denied"));
}

#[tokio::test]
async fn the_hosts_network_is_reached_only_when_allowed() {
    let (server, datagrams) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    datagrams.set_nonblocking(true).unwrap();
    let (tcp, udp) = (server.local_addr().unwrap().port(), datagrams.local_addr().unwrap().port());
    for sandbox in sandboxes() {
        for allowed in [false, true] {
            let mut site = Site::new(sandbox);
            site.policy().allow_net = allowed;
            let output = site.bash(&format!("echo > /dev/udp/127.0.0.1/{udp}; echo > /dev/tcp/127.0.0.1/{tcp}")).await;
            assert_eq!((!output.is_error, datagrams.recv(&mut [0]).is_ok()), (allowed, allowed), "{}", output.text());
            let resolver = site.bash("cat /etc/resolv.conf").await;
            assert!(!allowed || resolver.is_error != std::path::Path::new("/etc/resolv.conf").exists());
            let lookup = site.bash("echo 'curl: (6) Could not resolve host: example.invalid'; exit 6").await;
            let needs: Vec<_> = lookup.footprint.denials.into_iter().filter_map(|denial| denial.needs).collect();
            assert_eq!(needs, Vec::from_iter((!allowed).then_some(Permission::Net)));
        }
    }
}

#[tokio::test]
async fn the_hosts_sockets_are_out_of_reach_even_with_a_network() {
    if !require("python3") {
        return;
    }
    for sandbox in sandboxes().into_iter().chain([Sandbox::Off]) {
        let mut site = Site::new(sandbox);
        site.policy().allow_net = true;
        for path in ["../outside/socket", "socket"] {
            let _server = UnixListener::bind(site.at(path)).unwrap();
            let connect = format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'");
            assert_eq!(site.bash(&connect).await.is_error, sandbox != Sandbox::Off, "{sandbox:?} {path}");
        }
    }
}

#[tokio::test]
async fn a_command_can_serve_itself_on_its_own_loopback() {
    if !has_bubblewrap() || !require("python3") {
        return;
    }
    let script =
        "import socket; s = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(s.getsockname())";
    Site::new(Sandbox::Full).bash(&format!("python3 -c '{script}'")).await.ok();
}

#[tokio::test]
async fn commands_get_no_keys_but_those_passed_by_name() {
    for sandbox in sandboxes().into_iter().chain([Sandbox::Off]) {
        let mut site = Site::new(sandbox);
        let variables =
            [("ANTHROPIC_API_KEY", SECRET), ("ODD", SECRET), ("NAMED_TOKEN", "passed"), ("LD_LIBRARY_PATH", "/l")];
        site.setup.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        site.policy().pass_env = vec!["NAMED_TOKEN".into()];
        let output = site.bash("env").await;
        assert!(!output.ok().contains(SECRET));
        assert!(output.ok().contains("NAMED_TOKEN=passed") && output.ok().contains("LD_LIBRARY_PATH=/l"));
    }
}

const MEDDLING: &str = "echo x >> file; touch file new; chmod 777 file; chmod 777 /dev/stdin < file; truncate -s 0 file; \
                        mv folder moved; rm file; echo ran";
const STATE: &str = "ls -lAR --time-style=full-iso . ../outside; cat file";

#[tokio::test]
async fn a_read_only_agent_changes_nothing() {
    for sandbox in sandboxes().into_iter().chain(cfg!(target_os = "linux").then_some(Sandbox::Off)) {
        let mut site = Site::new(sandbox);
        site.policy().allow_write = vec![site.root.join("outside")];
        site.access = READ_ONLY;
        site.host("echo text > file; mkdir folder");
        let before = site.host(STATE);
        let output = site.bash(&format!("touch ../outside/new; {MEDDLING}")).await;
        assert!(output.text().contains("ran\n") && output.wrote().is_empty());
        assert_eq!(site.host(STATE), before, "{sandbox:?}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_a_working_bubblewrap_the_shell_only_reads() {
    for sandbox in [Sandbox::ReadOnly, Sandbox::Full] {
        let mut site = Site::new(sandbox);
        site.replace_bubblewrap("echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
        site.host("echo text > file; mkdir folder");
        let before = site.host(STATE);
        assert!(site.bash(MEDDLING).await.ok().ends_with("ran\n"));
        let output = site.bash("touch new.txt").await;
        assert_eq!(output.denied(), (sandbox == Sandbox::ReadOnly).then_some(Permission::WritingShell));
        assert!(output.error().contains("install bubblewrap"));
        assert_eq!(site.host(STATE), before);
        site.write("new.txt", "").await.ok();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_sandbox_at_all_nothing_runs() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    // This thread, and those that it starts, now see a kernel without Landlock.
    let (calls, missing) = ([(libc::SYS_landlock_create_ruleset, vec![])], SeccompAction::Errno(libc::ENOSYS as u32));
    let filter =
        SeccompFilter::new(calls.into(), SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    for (sandbox, read_only) in [(Sandbox::ReadOnly, false), (Sandbox::Full, false), (Sandbox::Off, true)] {
        let mut site = Site::new(sandbox);
        site.replace_bubblewrap("exit 1");
        site.access.read_only = read_only;
        let output = site.bash("touch new").await;
        output.denied();
        assert!(output.error().contains("bubblewrap") && output.error().contains("--no-sandbox"));
        assert!(!site.at("new").exists());
    }
}

#[tokio::test]
async fn a_bubblewrap_in_the_workspace_is_not_trusted() {
    if !has_bubblewrap() {
        return;
    }
    let mut site = Site::new(Sandbox::Full);
    site.replace_bubblewrap(&format!("echo > {}/outside/ran", site.root.display()));
    site.policy().allow_write = vec![site.root.join("bin")];
    site.bash("touch new").await.ok();
    assert!(!site.at("../outside/ran").exists());
}
