//! Reading what a task gave, which stays on the disk of its executor until the job is over.

use arrow::array::AsArray;
use ballista_core::client::BallistaClient;
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_core::serde::scheduler::{PartitionId, ShuffleLayout};
use futures::{StreamExt, TryStreamExt, stream};
use puppi_core::Error;
use puppi_sql::cluster::{Message, Messages, lost};
use serde::{Deserialize, Serialize};

use crate::MESSAGE_BYTES;

#[derive(Clone, Serialize, Deserialize)]
pub struct Location {
    executor: String,
    host: String,
    port: u16,
    job: String,
    stage: usize,
    partition: usize,
    file: Option<u64>,
}

impl Location {
    pub fn of(given: PartitionLocation) -> Option<Self> {
        let (executor, id) = (given.executor_meta?, given.partition_id?);
        Some(Self {
            executor: executor.id,
            host: executor.host,
            port: executor.port.try_into().ok()?,
            job: id.job_id,
            stage: id.stage_id as usize,
            partition: id.partition_id as usize,
            file: given.file_id,
        })
    }

    pub fn messages(self) -> Messages {
        let failed: Error = lost(format!("its rows cannot be read from {}:{}", self.host, self.port));
        let batches = async move {
            let id = PartitionId { job_id: self.job.into(), stage_id: self.stage, partition_id: self.partition };
            let client =
                BallistaClient::try_new(&self.host, self.port, MESSAGE_BYTES as usize, false, None, 1, 0, 0, 0);
            let batches =
                client.await?.fetch_partition(&self.executor, &id, self.file, ShuffleLayout::Passthrough, true).await;
            batches.map(|own| own.map_err(Into::into))
        };
        let each = |batch: arrow::array::RecordBatch| {
            let all: Vec<_> =
                batch.column(0).as_binary::<i32>().iter().flatten().map(|own| Ok(Message(own.to_vec()))).collect();
            stream::iter(all)
        };
        stream::once(batches)
            .try_flatten()
            .map_err(move |_: ballista_core::error::BallistaError| failed.clone())
            .map_ok(each)
            .try_flatten()
            .boxed()
    }
}
