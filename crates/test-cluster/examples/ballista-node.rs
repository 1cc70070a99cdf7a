//! A Ballista scheduler or executor with nothing of puppi's in it.
//!
//! It takes the options of the stock binaries, and has S3 turned on as they do. `cargo install` would
//! give those themselves, but would compile DataFusion once more.

use std::error::Error;
use std::sync::Arc;

use ballista_core::object_store as s3;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;
use clap::Parser;

#[derive(Parser)]
enum Role {
    Scheduler(ballista_scheduler::config::Config),
    Executor(ballista_executor::config::Config),
}

/// Plans are walked by recursion, with the large frames of a debug build.
const STACK: usize = 32 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    let role = Role::parse();
    tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK).build()?.block_on(play(role))
}

async fn play(role: Role) -> Result<(), Box<dyn Error>> {
    match role {
        Role::Scheduler(options) => {
            let address = format!("{}:{}", options.bind_host, options.bind_port).parse()?;
            let config = SchedulerConfig::try_from(options)?
                .with_override_config_producer(Arc::new(s3::session_config_with_s3_support))
                .with_override_session_builder(Arc::new(s3::session_state_with_s3_support));
            start_server(BallistaCluster::new_from_config(&config).await?, address, Arc::new(config)).await?;
        }
        Role::Executor(options) => {
            let config = ExecutorProcessConfig {
                override_config_producer: Some(Arc::new(s3::session_config_with_s3_support)),
                override_runtime_producer: Some(Arc::new(s3::runtime_env_with_s3_support)),
                ..options.try_into()?
            };
            start_executor_process(Arc::new(config)).await?;
        }
    }
    Ok(())
}
