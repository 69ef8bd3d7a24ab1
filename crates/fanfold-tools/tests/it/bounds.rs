//! What the file tools and the shell must agree on.

use fanfold_core::{Permission, Sandbox};
use fanfold_testkit::require;
use fanfold_tools::Tool;
use serde_json::json;

use crate::site::{Checked, READ_ONLY, SECRET, Site, has_bubblewrap, sandboxes};

#[tokio::test]
async fn file_tools_write_only_where_they_may() {
    let mut site = Site::new(Sandbox::Off);
    site.host("mkdir ../allowed; ln -s ../outside door; ln -s ../outside/new dangling");
    site.policy().allow_write = vec![site.root.join("allowed")];
    for path in ["../outside/new", "door/deep/new", "dangling", "missing/../../outside/new"] {
        assert_eq!(site.write(path, "").await.denied(), Some(Permission::Write(site.root.join("outside"))), "{path}");
    }
    assert_eq!(site.host("ls -A ../outside"), "");
    assert_eq!(site.write("../allowed/new", "").await.wrote(), [site.root.join("allowed/new").to_str().unwrap()]);
    site.access = READ_ONLY;
    assert_eq!(site.write("new", "").await.denied(), None);
}

#[tokio::test]
async fn credentials_are_hidden_wherever_the_workspace_is() {
    #[rustfmt::skip]
    let secrets = [
        ".ssh/id_ed25519", ".aws/credentials", ".netrc", ".npmrc", ".config/gh/hosts.yml", ".cargo/credentials.toml",
        ".claude/.credentials.json", ".codex/auth.json", ".cache/huggingface/token", "dotfiles/kube/config", "moved/key",
        "../state/journal",
    ];
    for sandbox in sandboxes() {
        for (workspace, read_only) in [("work", false), ("home", false), ("", false), ("", true)] {
            let mut site = Site::new(sandbox);
            secrets.iter().for_each(|path| site.put(&format!("../home/{path}"), SECRET));
            site.put("../home/.claude/skills/notes", "plain");
            site.host("ln -s dotfiles/kube ../home/.kube; ln -s ../home/.ssh keys");
            site.setup.env.push(("GOOGLE_APPLICATION_CREDENTIALS".into(), site.root.join("home/moved/key").into()));
            site.setup.workspace = site.root.join(workspace);
            site.access.read_only = read_only;
            let (root, everything) = (site.root.display().to_string(), "find ~ ~/../work | sort");
            let before = site.host(everything);

            for path in secrets.iter().chain(&["../work/keys/id_ed25519", ".kube/config"]) {
                assert_eq!(site.read(&format!("~/{path}")).await.denied(), None, "{path}");
            }
            let grep = site.call(Tool::Grep, json!({ "pattern": "made-up|plain", "path": root })).await;
            assert_eq!(grep.ok(), "No matches.");
            let glob = site.call(Tool::Glob, json!({ "pattern": "**", "path": root })).await;
            assert!(glob.ok().ends_with("keys\n") && !glob.ok().contains("id_ed") && !glob.ok().contains("journal"));
            assert_eq!(site.read("~/.claude/skills/notes").await.ok(), "1\tplain\n");

            let moves = "umount .ssh; mv .config c; mv dotfiles d; ln .netrc n; cat c/gh/* d/kube/* n";
            let command = format!(
                "cd; {moves}; cat {} .claude/skills/notes; grep -rs made-up {root}; rm -f n",
                secrets.join(" ")
            );
            let output = site.bash(&command).await;
            assert!(
                output.text().contains("plain") && !output.text().contains(SECRET),
                "{sandbox:?} {workspace}: {}",
                output.text()
            );
            assert_eq!(site.host(everything), before);
        }
    }
}

#[tokio::test]
async fn the_hosts_processes_cannot_be_read() {
    for sandbox in sandboxes() {
        let site = Site::new(sandbox);
        let mut other = std::process::Command::new("sh");
        other.args(["-c", "read line", SECRET]).env_clear().env("KEY", SECRET).stdin(std::process::Stdio::piped());
        let mut other = other.spawn().unwrap();
        let id = other.id();
        assert_eq!(site.read(&format!("/proc/{id}/environ")).await.denied(), None);
        let output = site.bash(&format!("cat /proc/{id}/environ /proc/{id}/cmdline")).await;
        assert!(!output.error().contains(SECRET));
        other.wait().unwrap();
    }
}

#[tokio::test]
async fn tools_and_shell_share_one_temporary_folder() {
    for sandbox in sandboxes().into_iter().chain([Sandbox::Off]) {
        for parent in ["/tmp", "/var/tmp"] {
            let (site, host_file) = (Site::under(parent, sandbox), tempfile::NamedTempFile::new_in("/tmp").unwrap());
            assert_eq!(site.write("$TMPDIR/a", "tool").await.wrote(), ["$TMPDIR/a"]);
            let output = site.bash(r#"cat "$TMPDIR/a"; echo shell > "$TMPDIR/b"; ln -s "$TMPDIR/b" "$TMPDIR/c""#).await;
            assert_eq!((output.ok(), output.wrote()), ("tool", vec!["$TMPDIR/b", "$TMPDIR/c"]));
            assert_eq!(site.read("$TMPDIR/c").await.ok(), "1\tshell\n");
            let path = host_file.path().to_str().unwrap();
            let hidden = sandbox != Sandbox::Off;
            assert_eq!(
                (site.read(path).await.is_error, site.bash(&format!("cat {path}")).await.is_error),
                (hidden, hidden)
            );
            if sandbox == Sandbox::Full {
                site.write(path, "private").await.ok();
                assert_eq!(site.bash(&format!("cat {path}; touch here")).await.ok(), "private");
                assert_eq!(site.call(Tool::Glob, json!({ "pattern": "/tmp/b*" })).await.ok(), "/tmp/b\n");
                assert_eq!((site.get(path), site.get("here")), (String::new(), String::new()));
            } else {
                site.write(path, "").await.denied();
            }
        }
    }
}

#[tokio::test]
async fn the_real_git_directory_can_be_read_but_not_changed() {
    if !require("git") {
        return;
    }
    for sandbox in sandboxes() {
        for (parent, workspace) in
            [("/var/tmp", "work"), ("/tmp", "work/sub"), ("/tmp", "linked"), ("/var/tmp", "work/module")]
        {
            let mut site = Site::under(parent, sandbox);
            site.host(
                "git init -q; mkdir sub; echo one | tee file > sub/file; git add .; git commit -qm first; git clone -q . ../origin
                 git -c protocol.file.allow=always submodule -q add ../origin module; git worktree add -q ../linked",
            );
            site.setup.workspace = site.root.join(workspace);
            site.put("file", "two\n");
            let state = format!(
                "cd {}; find work/.git linked/.git work/module/.git -type f | sort | xargs cksum",
                site.root.display()
            );
            let before = site.host(&state);
            let output = site.bash("git log --format=%s && git status --short file && git diff file | tail -1").await;
            assert_eq!(output.ok(), "first\n M file\n+two\n", "{sandbox:?} {workspace}");
            for command in
                ["g=git; $g add file", "g=git; $g config a.b c", "mv .git moved", "git -C module branch other"]
            {
                site.bash(command).await.error();
            }
            let config = site.host("git rev-parse --git-path config");
            site.write(config.trim(), "").await.denied();
            assert_eq!(site.host(&state), before);
            if sandbox == Sandbox::Full && has_bubblewrap() {
                site.bash("git add file && git commit -qm second file && git status --short").await.ok();
                assert_eq!(site.host("git log -1 --format=%s; git status --short file"), "second\n", "{workspace}");
            }
        }
    }
}

#[tokio::test]
async fn protected_files_cannot_be_changed_or_swapped() {
    if !require("git") || !has_bubblewrap() {
        return;
    }
    let site = Site::new(Sandbox::Full);
    #[rustfmt::skip]
    let protected = [
        "fanfold.toml", "conf/mcp.json", ".claude/settings.local.json", "pkg/a/.claude/settings.json",
        "tools/hooks/pre-commit", "scripts/check", "shared.cfg", "ignored/lib/.git/description", "bare/description",
    ];
    site.host("git init -q; git init -q ignored/lib; git init -q --bare bare; echo ignored > .gitignore");
    site.host("git config include.path ../shared.cfg; ln -s conf/mcp.json .mcp.json; ln -s ../../scripts/check .git/hooks/pre-push");
    let text = "[core]\nhooksPath = tools/hooks\n";
    protected.iter().for_each(|path| site.put(path, text));
    for path in protected {
        assert_eq!(site.write(path, "").await.denied(), None, "{path}");
        assert_eq!(site.bash(&format!("echo x > {path}")).await.denied(), None, "{path}");
        for held in std::path::Path::new(path).ancestors().filter(|held| !held.as_os_str().is_empty()) {
            site.bash(&format!("mv {0} {0}.moved", held.display())).await.error();
        }
        assert_eq!(site.get(path), text);
    }
    for new in [".claude/settings.new.json", "new/.MCP.json", "new/.git/config", "tools/hooks/post-merge"] {
        assert_eq!(site.write(new, "").await.denied(), None, "{new}");
    }
    // Their neighbours are still one ordinary file system.
    let output = site.bash("touch .claude/notes && ln .claude/notes pkg/a/notes").await;
    assert_eq!((output.ok(), output.wrote()), ("[No output]", vec![".claude/notes", "pkg/a/notes"]));
}

#[tokio::test]
async fn a_protected_file_that_a_command_makes_is_reported() {
    if !require("git") || !has_bubblewrap() {
        return;
    }
    let site = Site::new(Sandbox::Full);
    site.host("echo .claude > .gitignore; mkdir linked; ln -s ../real linked/.mcp.json");
    for (command, path) in [
        ("touch .mcp.json", ".mcp.json"),
        ("mkdir -p a/.claude; touch a/.claude/settings.json", "a/.claude/settings.json"),
        ("git init -q nested", "nested/.git"),
        ("git init -q --bare bare", "bare"),
        ("ln -sfn ../other linked/.mcp.json", "linked/.mcp.json"),
    ] {
        let output = site.bash(command).await;
        assert_eq!(output.denied(), None);
        assert!(output.footprint.denials[0].reason.starts_with(&format!("{path} was created")), "{}", output.text());
    }
    assert_eq!(site.bash("git init -q /tmp/own").await.ok(), "[No output]");
}

#[tokio::test]
async fn a_folder_that_keeps_turning_into_a_link_leads_nowhere() {
    let site = Site::new(Sandbox::Off);
    site.put("../home/.ssh/key", SECRET);
    site.host("mkdir real; ln -s ../home/.ssh link");
    let done = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let (workspace, stop) = (site.setup.workspace.clone(), done.clone());
    let swapper = std::thread::spawn(move || {
        while !stop.load(std::sync::atomic::Ordering::Relaxed) {
            for name in ["real", "link"] {
                if std::fs::rename(workspace.join(name), workspace.join("door")).is_ok() {
                    let _ = std::fs::rename(workspace.join("door"), workspace.join(name));
                } else {
                    let _ = std::fs::remove_dir_all(workspace.join("door"));
                }
            }
        }
    });
    for _ in 0..500 {
        assert!(!site.read("door/key").await.text().contains(SECRET));
        assert!(!site.call(Tool::Grep, json!({ "pattern": "made-up" })).await.text().contains("door/key\n"));
        site.write("door/new", "").await;
    }
    done.store(true, std::sync::atomic::Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(site.host("ls -A ../home/.ssh"), "key\n");
}

#[tokio::test]
async fn a_workspace_may_lie_inside_a_hidden_folder_or_an_allowed_one() {
    if !has_bubblewrap() {
        return;
    }
    for parent in ["/tmp", "/var/tmp"] {
        let mut site = Site::under(parent, Sandbox::Full);
        site.setup.workspace = site.root.join("state/trees/one");
        site.policy().allow_write = vec![site.root.clone()];
        site.put("../../journal", SECRET);
        assert_eq!(site.bash("touch new ~/new && ls ../..").await.ok(), "trees\n");
        site.bash("mv ../../../state ../../../moved").await.error();
        assert_eq!(site.write("new", "text").await.wrote(), ["new"]);
        site.read("../../journal").await.denied();
    }
}
