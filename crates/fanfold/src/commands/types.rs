//! `fanfold types`.

use std::process::ExitCode;

use crate::{error::Result, ui::Ui};

pub fn types(ui: &Ui) -> Result<ExitCode> {
    ui.print(fanfold_script::DECLARATIONS.trim_end()).map(|()| ExitCode::SUCCESS)
}
