//! Every fail point in the source, and the scenario that breaks it: once with a kill, and once with a full disk.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::process::Command;

use crate::harness::*;
use crate::{
    alerts, backups, crashes, destinations, environments, feeds, migrate, partitions, set_aside, shared, stored_checks,
};

const FULL_DISK: &str = "28";

/// One way of breaking one step. A scenario that is given one and does not use it fails.
pub struct Fault {
    pub point: String,
    pub kills: bool,
    used: Cell<bool>,
}

impl Fault {
    /// Whether the step comes just after a commit.
    pub fn follows_commit(&self) -> bool {
        self.point.ends_with("after_commit")
    }

    pub fn arm<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        self.arm_at(command, "")
    }

    /// `times` can say which times the step is broken, as `1*off->1*` does for only the second.
    pub fn arm_at<'c>(&self, command: &'c mut Command, times: &str) -> &'c mut Command {
        self.used.set(true);
        let action = if self.kills { "kill" } else { FULL_DISK };
        command.env("FAILPOINTS", format!("{}={times}return({action})", self.point))
    }

    /// Runs a command, which must die at the step, or else pass on the system's error.
    #[track_caller]
    pub fn run(&self, command: &mut Command) -> Output {
        let output = Output::of(self.arm(command.arg("--json")));
        let is_told = output.code != 137 && output.text().contains(&format!("os error {FULL_DISK}"));
        assert!(
            if self.kills { output.code == 137 } else { is_told },
            "at {self}, it exited {}:\n{}",
            output.code,
            output.text()
        );
        output
    }

    /// Like [`Fault::run`], for a command that the error makes fail.
    #[track_caller]
    pub fn fail(&self, command: &mut Command) {
        self.run(command).exits(if self.kills { 137 } else { 1 });
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.point, if self.kills { "kill" } else { "error" })
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        assert!(self.used.get() || std::thread::panicking(), "nothing was broken at {self}");
    }
}

/// A step with no dot is a commit, which can be broken before and after.
pub fn faults(steps: &str) -> Vec<Fault> {
    let both = |step: &str| ["before", "after"].map(|side| format!("{step}.{side}_commit")).to_vec();
    let points = steps.split(' ').flat_map(|step| if step.contains('.') { vec![step.to_owned()] } else { both(step) });
    itertools::iproduct!(points, [true, false])
        .map(|(point, kills)| Fault { point, kills, used: false.into() })
        .collect()
}

macro_rules! scenarios {
    ($($test:ident: $steps:expr => $scenario:expr;)*) => {
        const BROKEN_STEPS: &[&str] = &[$($steps),*];
        $(#[test] fn $test() { $scenario(faults($steps)) })*
    };
}

const WRITING: &str = "write.create write.bytes sync.file sync.folder check.start check.end";
pub const DELIVERING: &str = "deliver_start deliver.rows deliver.commit deliver.done";

scenarios! {
    a_run_loses_nothing_while_it_writes: WRITING => crashes::of_command("run", 5);
    a_run_loses_nothing_at_its_commits: "run_start store run_end" => crashes::of_command("run", 5);
    a_skip_loses_nothing: "attempt" => crashes::while_a_skip_ends_a_hold;
    an_activation_loses_nothing: "activate" => crashes::of_command("activate d1", 3);
    a_release_is_whole_or_absent: "release" => crashes::of_command("release a --reason known", 4);
    leaving_out_rows_loses_nothing_while_it_writes: WRITING => crashes::of_command("release a --drop-offending", 4);
    leaving_out_rows_is_whole_or_absent: "writer release" => crashes::of_command("release a --drop-offending", 4);
    no_file_is_lost_or_doubled: "store waiting reject sync.file" => feeds::while_files_are_sorted;
    a_backfill_goes_on_where_it_stopped: "store check.end" => partitions::while_a_backfill_runs;
    an_environment_is_made_whole_or_not_at_all: "environment" => environments::while_one_is_made;
    a_promotion_is_whole_or_absent: "promote" => environments::while_one_is_promoted;
    an_atomic_run_is_whole_or_absent: "atomic" => environments::while_a_run_is_atomic;
    a_token_is_made_or_can_be_made_again: "token" => crashes::while_a_token_is_made;
    a_replay_happens_once: "replay" => set_aside::while_rows_are_replayed;
    a_new_check_is_judged_in_the_end: "quarantine" => stored_checks::while_latest_is_quarantined;
    a_rollback_is_whole_or_absent: "rollback" => crashes::of_command("rollback a", 2);
    gc_loses_nothing: "gc gc.remove" => crashes::of_command("gc", 3);
    a_catalog_is_made_whole_or_not_at_all: "migrate" => crashes::while_the_catalog_is_made;
    a_dead_run_is_recorded_in_the_end: "recover" => crashes::while_a_dead_run_is_recorded;
    a_delivered_file_is_whole: DELIVERING => destinations::while_a_file_is_delivered;
    a_delivered_batch_is_neither_lost_nor_doubled: DELIVERING => destinations::while_a_batch_is_delivered;
    a_failed_upload_publishes_nothing: "upload.finish" => shared::while_a_file_is_uploaded;
    moving_to_a_shared_catalog_can_be_done_again: "settings upload.finish copy" => migrate::while_the_history_moves;
    no_half_of_a_backup_or_a_restore_is_left: "backup.finish restore" => backups::while_backing_up_or_restoring;
    no_alert_is_lost: "alert" => alerts::while_an_alert_is_posted;
    a_schedule_goes_on: "tick" => alerts::while_a_schedule_is_entered;
    a_cancel_takes_effect_or_can_be_repeated: "cancel" => alerts::while_a_run_is_cancelled;
}

#[test]
fn every_fail_point_in_the_source_has_a_scenario() {
    let pattern = r#"(step|sync|\.commit|\.finish)\("[a-z_.]+""#;
    let mut grep = Command::new("grep");
    let found = Output::of(
        grep.args(["-rhoE", "--include=*.rs", "--exclude-dir=tests", pattern]).arg(repository().join("crates")),
    );
    let named: BTreeSet<_> = found.stdout.lines().filter_map(|call| call.split('"').nth(1)).collect();
    assert_eq!(named, BROKEN_STEPS.iter().flat_map(|steps| steps.split(' ')).collect());
}
