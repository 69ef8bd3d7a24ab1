use std::{os::unix::fs::PermissionsExt, process::Command};

use super::*;

fn is_banned(command: &str, pattern: &str) -> bool {
    let reach = Reach::of(command);
    reach.is_unclear || reach.parts.iter().any(|part| part.fit(pattern) != Fit::No)
}

#[test]
fn a_ban_finds_its_command_anywhere_in_a_line() {
    for command in [
        "git push",
        "a && $(git push -f)",
        "echo \"`git push`\"",
        "X=1 timeout -k 1 5 env Y=2 /usr/bin/git 'pu'sh",
        "bash -lc 'cd x; git push'",
        "echo a | xargs -n 1 git push",
        "find . -exec git push {} +",
        "git >/dev/null push",
        "git $WHAT",
        "$GIT push",
        "{git,push}",
        "echo git push | sh",
        "cat <<E\n$(git push)\nE",
        "for x in a; do eval git push; done",
        "git 'push",
        "time if git push; then :; fi",
        "echo $(echo \\ #; git push\n)",
        "echo \"a$ $(git push)\"",
        "cat <<$E\n$(git push)\nE\n",
        "sh -$c 'git push'",
        "bash -euo pipefail <<'X'\ngit push\nX",
        "echo 'git push' | bash -e -o pipefail",
        "echo 'git push' | bash -O extglob +o posix --rcfile x -",
        "echo 'git push' | bash -e -s x",
        "bash -co pipefail 'git push'",
        "bash /dev/stdin <<< 'git push'",
        "sh /dev/fd/3 3<<< 'git push'",
        "bash /dev/stdin -c x <<< 'git push'",
        "xargs -$n 1 git push",
        "bash <(echo git push)",
        "source <(echo git push)",
        "echo git push | . /dev/stdin",
        "env -Sgit\\ push",
        "env -u A -iS git push",
        "env --split-string='git push'",
        "echo push | xargs git",
        "echo push | xargs -rn 1 --max-procs 2 env git",
        "echo push | xargs -I % git % origin",
        "echo git push | xargs -0 sh -c",
    ] {
        assert!(is_banned(command, "git push *"), "{command}");
    }
}

#[test]
fn a_ban_leaves_ordinary_work_alone() {
    for command in [
        "git pushy; git status 2>&1 | head -5",
        "echo 'git push' \"a; git push\" # git push",
        "git -C \"$dir\" log --format='%h %s' -- *.rs",
        "for f in $(ls); do [ -f \"$f\" ] && wc -l \"$f\"; done",
        "cat > notes.md <<'E'\n`git push` and $(git push)\nE",
        "cat <<E | wc -l\n$HOME $(date)\nE",
        "echo \"$a $b $(date) 5$\"; case $a in b|c) echo x;; *) ls;; esac; [[ $a == b* ]] || (cd a; make)",
        "git commit -m \"$(cat <<'E'\nFix it\nE\n)\"",
        "bash -euo pipefail run.sh; source \"$VENV/bin/activate\"; env -i ls -S; env A='b c' curl -sS x",
        "ls | xargs -P \"$(nproc)\" grep -l git; ls | xargs git add; ls | xargs -n1 sh -c 'wc \"$1\"' _",
        "cargo test \\\n  --all",
        "command -v git; \"$HOME/bin/tool\" x; bash run.sh",
        "find . -name '*.rs' -exec wc -l {} \\; | xargs -I{} echo {} $x",
        "export A=1; x=$((1 + 2)); echo \"${x:-a b} $x\" {a,b}",
        "python3 -c \"\nimport os\nprint('a')\n\"",
    ] {
        assert!(!is_banned(command, "git push *"), "{command}");
    }
}

#[test]
fn a_clamp_allows_only_what_it_shows() {
    let clamp = ["make test", "echo *", "CI=1 npm test > log", "say 'a b'"];
    for command in [
        "make  'test' 2>&1",
        "timeout 5 make test && echo \"$(make test)\" *.c",
        "bash -c 'make test | echo'",
        "CI=1 npm test > log",
        "say 'a b'",
    ] {
        assert_eq!(first_outside(command, &clamp), None, "{command}");
    }
    for command in [
        "make test install",
        "'make test'",
        "make $T",
        "./make test",
        "./timeout 5 make test",
        "echo $(rm x)",
        "echo a > b",
        "> b",
        "PATH=. make test",
        "PATH=.; make test",
        "env PATH=. make test",
        "make() { echo; }; make test",
        "echo ${x@P}",
        "npm test",
        "sudo make test",
        "echo 'a",
    ] {
        assert!(first_outside(command, &clamp).is_some(), "{command}");
    }
}

/// Bash is the oracle: `bad` is a program that only leaves a mark.
#[test]
fn whatever_makes_bash_run_a_program_is_banned_and_outside_a_clamp() {
    const NAMES: [&str; 12] = [
        "bad",
        "b'a'd",
        "\\bad",
        "\"bad\" x",
        "ba\\\nd",
        "./bad",
        "{bad,x}",
        "b$()ad",
        "$'bad'",
        "echo",
        "echo a",
        "echo bad",
    ];
    #[rustfmt::skip]
    const FRAMES: [&str; 32] = [
        "@ && @", "@; @", "@ | @", "@\n@", "@ || @", "@ & wait", "(@)", "{ @; }", "! @", "echo $(@)", "echo \"a $(@)\"",
        "echo `@`", "echo \"`@`\"", "echo ${x:-$(@)}", "echo \"${x:-`@`}\"", "x=$(@)", "if @; then @; fi", "time @", "env @",
        "A=1 @", "command @", "eval @", "bash -c '@'", "sh -c \"@\"", "echo <<E\n$(@)\nE\n", "echo <<E\n `@`\nE\n",
        "echo \\ #; @", "echo a#; @", "echo # @", "echo >/dev/null $(@)", "2>&1 @", "echo '@'",
    ];
    fn generate(rng: &mut fastrand::Rng, depth: usize) -> String {
        if depth == 0 {
            return NAMES[rng.usize(..NAMES.len())].to_owned();
        }
        let mut pieces = FRAMES[rng.usize(..FRAMES.len())].split('@');
        let first = pieces.next().unwrap().to_owned();
        pieces.fold(first, |line, piece| line + &generate(rng, depth - 1) + piece)
    }
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("bad");
    std::fs::write(&program, "#!/bin/sh\n: > mark\n").unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();

    let (mut rng, mut tried) = (fastrand::Rng::with_seed(6), 0);
    for round in 0..600 {
        let mut command = generate(&mut rng, 1 + round % 3);
        // A stray character, except where it could make a path outside the folder.
        if rng.bool() && !command.contains('/') {
            command.insert(rng.usize(..=command.len()), char::from(*rng.choice(b"\\ \n\r\t'\"`$#(){}!;").unwrap()));
        }
        if is_banned(&command, "bad *") && first_outside(&command, &["echo *", "wait"]).is_some() {
            continue;
        }
        tried += 1;
        let mut bash = Command::new("bash");
        bash.args(["-c", &command]).env_clear().env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()));
        bash.current_dir(&folder).output().unwrap();
        assert!(!folder.path().join("mark").exists(), "{command:?}");
    }
    assert!(tried > 35, "only {tried} lines were let through");
}

/// Nothing here is run.
#[test]
fn a_damaged_line_is_never_both_allowed_and_plainly_banned() {
    let lines = [
        "echo a && echo \"b $(echo `echo c`) ${d:-é}\" | echo 'e' 2>&1 >/dev/null # bad",
        "timeout -k 1 5 env -u A nice -n 1 bash -lc 'echo a; echo $'\\''\\x62ad'\\'''",
        "echo <<-'E' <(echo a)\n\tbad\n\tE\necho $((1 + 2)) {a,b} \\\n ~/bad",
        "A=1 find . -exec bad {} + ; xargs -I {} -n1 sudo -u a bad; env -S 'bad a'; git -C a -c b=c bad",
        "if [[ a =~ (b) ]]; then for x in a; do case $x in a) bad;; esac; done; fi; f() { eval bad; }",
    ];
    fanfold_testkit::fuzz(2_000, |mutator| {
        let line = mutator.text(&lines);
        let is_banned = Reach::of(&line).parts.iter().any(|part| part.fit("bad *") == Fit::Yes);
        assert!(first_outside(&line, &["echo *"]).is_some() || !is_banned);
    });
}
