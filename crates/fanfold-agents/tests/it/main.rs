mod answers;
mod compaction;
mod dry_run;
mod limits;
mod resume;
mod rig;
mod tools;
