use fastrand::Rng;

use super::*;

fn claim(pattern: &str) -> Claim {
    Claim::new(&[pattern.to_owned()]).unwrap()
}

#[test]
fn patterns_mean_what_people_write() {
    for (pattern, inside, outside) in [
        ("src/**", "src/a/b.rs", "src"),
        ("src", "src/a/b.rs", "src2/a"),
        ("./v1.2/", "v1.2/a", "v1.2"),
        ("src/*", "src/.env", "src/a/b"),
        ("*.rs", "a.rs", "src/a.rs"),
        ("**/*.{ts,{c,m}js}", "a.mjs", "a/b.js"),
        ("src/**/test_*.[ch]", "src/test_a.h", "src/a/test_a.o"),
        ("a.rs", "a.rs", "a.rs/b.md"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/i/page.tsx"),
        ("{{name}}/é?.txt", "{{name}}/éü.txt", "name/éü.txt"),
        (r"a\*.txt", "a*.txt", "ab.txt"),
    ] {
        assert!(claim(pattern).covers(inside) && !claim(pattern).covers(outside), "{pattern}");
    }
    assert!(claim(".").covers("a/b"));
}

#[test]
fn what_leaves_the_workspace_or_cannot_be_held_is_refused() {
    for pattern in ["", "/etc/hosts", "../a", "a/{b,..}/c", "{,a}", "~/a", "!a", &"{a,b}".repeat(40)] {
        assert!(Claim::new(&[pattern.to_owned()]).is_err(), "{pattern}");
    }
}

fn random_pattern(rng: &mut Rng) -> String {
    let names = ["a", "b", "ab", "*", "**", "a*", "*b", "?", "*a*", "?b", "[a]*", "*[!a]", "{a,b}*", "b*a"];
    (0..rng.usize(1..=3)).map(|_| names[rng.usize(..names.len())]).collect::<Vec<_>>().join("/") + "*"
}

/// Every path of up to three short names.
fn all_paths() -> Vec<String> {
    let names = ["a", "b", "aa", "ab", "ba", "bb"].map(String::from).to_vec();
    let deeper = |paths: &[String]| -> Vec<_> {
        paths.iter().flat_map(|path| names.iter().map(move |name| format!("{path}/{name}"))).collect()
    };
    [names.clone(), deeper(&names), deeper(&deeper(&names))].concat()
}

#[test]
fn matching_agrees_with_globset_and_globs_that_share_a_path_overlap() {
    let (mut rng, paths) = (Rng::with_seed(1), all_paths());
    let cases: Vec<_> = (0..150)
        .map(|_| {
            let pattern = random_pattern(&mut rng);
            // globset lets a negated class match a slash, and reads two stars in a name in its own way.
            let pattern = pattern.trim_end_matches('*').trim_end_matches('/').to_owned() + "*";
            let oracle = globset::GlobBuilder::new(&pattern.replace("[!a]", "[b]")).literal_separator(true).build();
            let (oracle, claim) = (oracle.unwrap().compile_matcher(), claim(&pattern));
            let covered: Vec<_> = paths.iter().map(|path| claim.covers(path)).collect();
            assert_eq!(covered, paths.iter().map(|path| oracle.is_match(path)).collect::<Vec<_>>(), "{pattern}");
            (claim, covered)
        })
        .collect();
    let mut apart = 0;
    for ((ours, our_paths), (theirs, their_paths)) in cases.iter().flat_map(|a| cases.iter().map(move |b| (a, b))) {
        let is_found =
            |a: &Glob, b: &Glob| a.overlaps(b) && (a.stem().starts_with(&b.stem()) || b.stem().starts_with(&a.stem()));
        let overlap = ours.globs().iter().any(|a| theirs.globs().iter().any(|b| is_found(a, b)));
        assert!(overlap || !our_paths.iter().zip(their_paths).any(|(a, b)| a & b), "{ours} and {theirs}");
        apart += usize::from(!overlap);
    }
    assert!(apart > cases.len().pow(2) / 2, "only {apart} pairs could run together");
}
