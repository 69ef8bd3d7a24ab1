mod bounds;
mod builds;
mod files;
mod processes;
mod sandbox;
mod search;
mod shell;
mod site;

use std::process::ExitCode;

/// Makes this binary its own helper. It runs before `main`, where the test harness would take the arguments for its own.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static ACT_AS_HELPER: extern "C" fn() = {
    extern "C" fn act_as_helper() {
        let mut arguments = std::env::args_os().skip(1);
        if arguments.next().is_some_and(|first| first == fanfold_tools::HELPER_COMMAND) {
            let code = fanfold_tools::helper_main(arguments);
            std::process::exit((0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap().into());
        }
    }
    act_as_helper
};
