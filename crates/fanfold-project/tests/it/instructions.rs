use fanfold_project::{Instructions, Project};

use crate::{SECRET, Tree, as_saved, soup};

fn sources(instructions: &Instructions) -> Vec<&str> {
    instructions.text.lines().filter_map(|line| line.strip_prefix("From ")?.strip_suffix(':')).collect()
}

#[test]
fn no_files_give_no_text_and_no_warning() {
    assert_eq!(Tree::new().project().instructions(&|_| false), Instructions::default());
}

#[test]
fn files_go_from_the_user_down_to_the_working_folder() {
    let tree = Tree::new();
    let wanted = ["home/.claude/CLAUDE.md", "repo/CLAUDE.md", "repo/.claude/CLAUDE.md", "repo/CLAUDE.local.md"];
    let others = ["CLAUDE.md", "repo/AGENTS.md", "repo/app/AGENTS.md", "repo/app/deeper/CLAUDE.md"];
    wanted.iter().chain(&others).for_each(|path| tree.write(path, "Rule."));
    assert_eq!(
        sources(&tree.project().instructions(&|_| false)),
        ["~/.claude/CLAUDE.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "app/AGENTS.md"]
    );
}

#[test]
fn files_are_read_when_first_needed_and_only_then() {
    let tree = Tree::new();
    let project = tree.project();
    tree.write("repo/CLAUDE.md", "First.");
    project.instructions(&|_| false);
    tree.write("repo/CLAUDE.md", "Second.");
    assert_eq!(project.instructions(&|_| false).text, "From CLAUDE.md:\n\nFirst.");
}

#[test]
fn imports_go_four_deep_and_cycles_end() {
    let tree = Tree::new();
    tree.write("repo/CLAUDE.md", "@docs/1.md");
    (1..=5).for_each(|n| tree.write(&format!("repo/docs/{n}.md"), format!("@{}.md @../CLAUDE.md @{n}.md", n + 1)));
    let instructions = tree.project().instructions(&|_| false);
    assert_eq!(sources(&instructions), ["CLAUDE.md", "docs/1.md", "docs/2.md", "docs/3.md", "docs/4.md"]);
    assert_eq!(instructions.warnings, ["left out of the instructions: @5.md in docs/4.md is more than 4 imports deep"]);
}

#[test]
fn only_prose_imports() {
    let tree = Tree::new();
    ["no.md", "a.md", "b c.md", "d.md", "README"].iter().for_each(|name| tree.write(&format!("repo/{name}"), "Text."));
    tree.write(
        "repo/CLAUDE.md",
        "Mail me@no.md, `see @no.md` or ``a ` @no.md``.\n\n```\n@no.md\n```\n\n- item\n\n  ~~~\n  @no.md\n  ~~~\n\n\
         <!-- @no.md -->\n\nSee @a.md, (@b\\ c.md) **@d.md#part** and @README. Use @types/node in @app.",
    );
    let instructions = tree.project().instructions(&|_| false);
    assert_eq!(sources(&instructions), ["CLAUDE.md", "a.md", "b c.md", "d.md", "README"]);
    assert_eq!(instructions.warnings, [""; 0]);
}

#[test]
fn a_repository_pulls_in_nothing_from_outside() {
    let tree = Tree::new();
    tree.write("repo/.git/config", SECRET);
    tree.write("repo-private/notes.md", SECRET);
    tree.link("repo/keys", "home/.ssh");
    tree.link("repo/CLAUDE.local.md", "home/.ssh/id_rsa");
    tree.link("repo/app/AGENTS.md", "repo/.git/config");
    let absolute = tree.path("home/.ssh/id_rsa");
    let imports = "@~/.ssh/id_rsa @../home/.ssh/id_rsa @keys/id_rsa @.git/config @../repo-private/notes.md";
    tree.write("repo/CLAUDE.md", format!("{imports} @{}", absolute.display()));
    let instructions = tree.project().instructions(&|_| false);
    assert!(!instructions.text.contains(SECRET));
    assert_eq!(instructions.warnings.iter().filter(|warning| warning.contains("leads out")).count(), 8);
}

#[test]
fn the_users_file_imports_from_anywhere_but_lends_that_to_no_repository() {
    let tree = Tree::new();
    tree.write("home/.claude/CLAUDE.md", "@~/notes/style.md @../../repo/guide.md @../../repo/linked.md");
    tree.write("home/notes/style.md", "Be brief.");
    tree.write("repo/guide.md", "@~/.ssh/id_rsa");
    tree.link("repo/linked.md", "home/.ssh/id_rsa");
    assert_eq!(
        sources(&tree.project().instructions(&|_| false)),
        ["~/.claude/CLAUDE.md", "~/notes/style.md", "guide.md"]
    );
}

#[test]
fn a_repository_at_home_does_not_open_home_to_a_download() {
    let tree = Tree::new();
    tree.write("home/download/CLAUDE.md", "@~/.ssh/id_rsa @own.md");
    tree.write("home/download/own.md", "Own.");
    let project = Project::new(tree.path("home/download"), tree.path("home"), Some(tree.path("home")));
    assert_eq!(sources(&project.instructions(&|_| false)), ["download/CLAUDE.md", "download/own.md"]);
}

#[test]
fn links_within_the_repository_work_and_give_each_file_once() {
    let tree = Tree::new();
    tree.write("repo/AGENTS.md", "Rule.");
    tree.link("repo/CLAUDE.md", "repo/AGENTS.md");
    tree.link("repo/app/CLAUDE.md", "repo/AGENTS.md");
    tree.link("alias", "repo");
    let project = Project::new(tree.path("alias/app"), tree.path("alias"), None);
    assert_eq!(
        project.instructions(&|_| false),
        Instructions { text: "From CLAUDE.md:\n\nRule.".into(), warnings: vec![] }
    );
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_kept() {
    let tree = Tree::new();
    tree.write("repo/CLAUDE.md", "@gone.md @huge.md @latin.md @pipe.md @a.md @b.md @c.md");
    tree.write("repo/huge.md", "x".repeat(300_000));
    tree.write("repo/latin.md", b"caf\xE9");
    tree.pipe("repo/pipe.md");
    ["a", "b", "c"].iter().for_each(|name| tree.write(&format!("repo/{name}.md"), "x".repeat(200_000)));
    let instructions = tree.project().instructions(&|_| false);
    assert_eq!(sources(&instructions), ["CLAUDE.md", "a.md", "b.md"]);
    let causes = ["does not exist", "limit of 256 KiB", "save it as UTF-8", "not a regular file", "limit of 512 KiB"];
    assert_eq!(instructions.warnings.len(), causes.len());
    instructions.warnings.iter().zip(causes).for_each(|(warning, cause)| assert!(warning.contains(cause), "{warning}"));
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let tree = Tree::new();
    tree.write("repo/a.md", "A.");
    for saved in as_saved("@a.md\nCafé.\n") {
        tree.write("repo/CLAUDE.md", saved);
        assert_eq!(tree.project().instructions(&|_| false).text, "From CLAUDE.md:\n\n@a.md\nCafé.\n\nFrom a.md:\n\nA.");
    }
}

#[test]
fn no_text_reaches_the_secret() {
    let tree = Tree::new();
    tree.link("repo/up", "home");
    let pieces =
        [" @", " @~/", "@", "../", "./", "up/", "home/", "app/", ".ssh/id_rsa", "\\ ", "`", "\n", "é", "#", "\0"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let text = soup(&mut random, &pieces);
        tree.write("repo/CLAUDE.md", &text);
        assert!(!tree.project().instructions(&|_| false).text.contains(SECRET), "{text:?}");
    }
}
