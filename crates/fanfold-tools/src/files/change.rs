//! Edit and Write.

use std::sync::Arc;

use fanfold_core::Footprint;

use super::{
    replace::{MAX_COUNTED, MAX_EDITED_BYTES, Mismatch, Replacement},
    store::{self, Before},
};
use crate::{
    Access,
    arguments::Arguments,
    bounds::{Bounds, Place},
    rejection::Rejection,
    toolbox::blocking,
};

pub(crate) async fn edit(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    access: Access,
    footprint: &mut Footprint,
) -> Result<String, Rejection> {
    let replacement = Replacement {
        old: arguments.text("old_string")?.into(),
        new: arguments.text("new_string")?.into(),
        all: arguments.flag("replace_all")?,
    };
    if replacement.old.is_empty() {
        return Err(Rejection::failed("old_string is empty. To create a file or replace all of one, use Write."));
    }
    let place = target(bounds, arguments, access).await?;
    bounds.note_read(&place, footprint);
    update(bounds, place, footprint, move |before, shown| {
        let edited = match before {
            Before::Missing => return Err(Rejection::Failed(format!("{shown} does not exist. Create it with Write."))),
            Before::TooLarge => Err(Mismatch::TooLarge),
            Before::Bytes(bytes) => replacement.apply(bytes),
        };
        match edited.map_err(|mismatch| explain(&mismatch, shown))? {
            (bytes, 1) => Ok((bytes, format!("Edited {shown}."))),
            (bytes, count) => Ok((bytes, format!("Edited {shown} in {count} places."))),
        }
    })
    .await
}

pub(crate) async fn write(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    access: Access,
    footprint: &mut Footprint,
) -> Result<String, Rejection> {
    let content = arguments.text("content")?.to_owned();
    let place = target(bounds, arguments, access).await?;
    let trace = bounds.trace(&place);
    let report = update(bounds, place, footprint, move |before, shown| {
        let verb = if matches!(before, Before::Missing) { "Created" } else { "Replaced" };
        Ok((content.clone().into_bytes(), format!("{verb} {shown}.")))
    })
    .await;
    // A write that changed nothing, or failed, depended on what was there.
    if footprint.wrote.is_empty() {
        footprint.read.extend(trace);
    }
    report
}

async fn target(bounds: &Arc<Bounds>, arguments: Arguments<'_>, access: Access) -> Result<Place, Rejection> {
    let (bounds, named) = (bounds.clone(), arguments.text("file_path")?.to_owned());
    if named.ends_with('/') {
        return Err(Rejection::failed("file_path ends in a slash. Give the path of a file."));
    }
    blocking(move || bounds.for_writing(&named, access)).await
}

async fn update(
    bounds: &Bounds,
    place: Place,
    footprint: &mut Footprint,
    change: impl Fn(Before, &str) -> Result<(Vec<u8>, String), Rejection> + Send + 'static,
) -> Result<String, Rejection> {
    let (trace, shown) = (bounds.trace(&place), bounds.show(&place.seen));
    let (changed, report) =
        blocking(move || store::update(&place.host, &shown, |before| change(before, &shown))).await?;
    if !changed {
        return Ok("Nothing changed: the file already reads that way.".into());
    }
    footprint.wrote.extend(trace);
    Ok(report)
}

fn explain(mismatch: &Mismatch, shown: &str) -> Rejection {
    Rejection::Failed(match mismatch {
        Mismatch::Absent => format!(
            "old_string does not occur in {shown}. Another agent may have changed the file: read it again, and copy \
             the text exactly, with its tabs and spaces and without line numbers."
        ),
        Mismatch::Ambiguous(count) => format!(
            "old_string occurs {count}{} times in {shown}. Add neighbouring lines to single one out, or set replace_all.",
            if *count == MAX_COUNTED { " or more" } else { "" }
        ),
        Mismatch::Binary => format!("{shown} is a binary file, and Edit changes only text."),
        Mismatch::TooLarge => {
            format!("{shown} is, or would be, over {} MiB. Change it with Bash.", MAX_EDITED_BYTES >> 20)
        }
    })
}
