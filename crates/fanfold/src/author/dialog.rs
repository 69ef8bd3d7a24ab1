//! The question that stands between a draft and its run.

use std::path::Path;

use super::{listing, review::Review};
use crate::{launch::Helm, ui::Ui};

pub enum Choice {
    Run,
    /// The file may have been edited.
    LookAgain,
    /// With the user's wish, or else to mend its errors.
    Revise(Option<String>),
    Leave,
}

pub async fn choose(review: &Review, helm: &mut Helm, ui: &Ui) -> Choice {
    let can_run = review.sound().is_some();
    let question = format!("{}[v]iew, [e]dit, [c]hange in words, or [q]uit:", if can_run { "[r]un, " } else { "" });
    loop {
        let Some(answer) = helm.ask(&question, ui).await else { return Choice::Leave };
        match answer.to_lowercase().as_str() {
            "r" | "run" | "y" | "yes" if can_run => return Choice::Run,
            "v" | "view" => ui.say(&listing::numbered(ui.err, &review.source())),
            "e" | "edit" => {
                edit(&review.path, ui).await;
                return Choice::LookAgain;
            }
            "c" | "change" => match helm.ask("What should change?", ui).await {
                Some(wish) if wish.is_empty() => {}
                Some(wish) => return Choice::Revise(Some(wish)),
                None => return Choice::Leave,
            },
            "q" | "quit" | "n" | "no" => return Choice::Leave,
            _ => {}
        }
    }
}

/// As git reads it, the variable is a command line, such as `code --wait`.
async fn edit(path: &Path, ui: &Ui) {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = named.into_iter().find(|editor| !editor.trim().is_empty()).unwrap_or_else(|| "vi".into());
    let mut command = tokio::process::Command::new("/bin/sh");
    // Standard output may be a file that waits for the result.
    command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path).stdout(std::io::stderr());
    match command.status().await {
        Ok(status) if status.success() => {}
        Ok(status) => ui.note(&format!("`{editor}` ended with {status}; $VISUAL or $EDITOR names the editor")),
        Err(error) => ui.note(&format!("cannot start `{editor}`: {error}")),
    }
}
