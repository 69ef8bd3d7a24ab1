use fanfold_testkit::require;
use fanfold_workspace::{Repository, Walk, head, repository_root};

use crate::Tree;

#[test]
fn head_agrees_with_git() {
    if !require("git") {
        return;
    }
    let tree = Tree::new();
    tree.write("sub/file", "");
    assert_eq!((repository_root(&tree.at("sub")), head(&tree.root)), (None, None));
    tree.git("init");
    assert_eq!((repository_root(&tree.at("sub")), head(&tree.root)), (Some(tree.root.clone()), None));
    for step in ["commit --allow-empty -m one", "pack-refs --all", "commit --allow-empty -m two", "checkout HEAD~"] {
        tree.git(step);
        assert_eq!(head(&tree.at("sub")), Some(tree.git("rev-parse HEAD")), "{step}");
    }
    tree.git("worktree add -b other linked");
    tree.git("-C linked commit --allow-empty -m three");
    assert_eq!(head(&tree.at("linked")), Some(tree.git("rev-parse other")));
    assert_eq!(Repository::at(&tree.at("linked")).unwrap().common_dir, tree.at(".git"));

    // Git has had reftables since 2.45.
    if tree.try_git("init --ref-format=reftable table").is_some() {
        tree.git("-C table commit --allow-empty -m four");
        assert_eq!(head(&tree.at("table")), Some(tree.git("-C table rev-parse HEAD")));
    }
}

#[test]
fn a_walk_finds_what_git_finds() {
    if !require("git") {
        return;
    }
    let tree = Tree::new();
    tree.git("init");
    tree.write(".git/info/exclude", "private\n");
    tree.write(".gitignore", "\u{FEFF}*.log\r\n/build/\r\n!keep.log\r\n");
    tree.write("src/.gitignore", "!debug.log\ngen/\n");
    for file in
        ["a.log", "keep.log", "private", "build/x.log", "src/build/y", "src/debug.log", "src/z.log", "src/gen/z"]
    {
        tree.write(file, "");
    }
    let walk =
        |folder| -> Vec<_> { Walk::new(&tree.at(folder), |_, _| true).unwrap().map(|found| found.path).collect() };
    let listed = |command| -> Vec<_> { tree.git(command).lines().map(|path| tree.at(path)).collect() };
    assert_eq!(walk(""), listed("ls-files --others --exclude-standard"));
    assert_eq!(walk("src"), listed("ls-files --others --exclude-standard src"));
    assert_eq!(walk("build"), [tree.at("build/x.log")]);
}
