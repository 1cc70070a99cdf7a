//! A task as a plan of Ballista's, with one step and one column of messages.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::StreamExt;
use futures::stream::BoxStream;
use puppi_sql::cluster::{Message, Task};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::outputs::Location;

/// What tells a task's bytes from those of Ballista's own steps.
const MARK: &[u8] = b"\0puppi";

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub task: Task,
    /// For each earlier stage, where each of its tasks left its rows.
    pub earlier: Vec<Vec<Location>>,
}

/// Starts a task. Only an executor has one.
pub type Start = Arc<dyn Fn(Assignment) -> BoxStream<'static, Message> + Send + Sync>;

pub struct TaskPlan {
    assignment: Assignment,
    start: Option<Start>,
    properties: Arc<PlanProperties>,
    pub stop: CancellationToken,
}

impl TaskPlan {
    pub fn new(assignment: Assignment, start: Option<Start>) -> Arc<Self> {
        let columns =
            EquivalenceProperties::new(Arc::new(Schema::new(vec![Field::new("message", DataType::Binary, false)])));
        let one_part = Partitioning::UnknownPartitioning(1);
        let properties = PlanProperties::new(columns, one_part, EmissionType::Incremental, Boundedness::Bounded).into();
        Arc::new(Self { assignment, start, properties, stop: CancellationToken::new() })
    }
}

impl fmt::Debug for TaskPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for TaskPlan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for TaskPlan {
    fn name(&self) -> &str {
        "a task of puppi's"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (start, schema) =
            (self.start.as_ref().ok_or_else(|| internal_datafusion_err!("this is no executor"))?, self.schema());
        let row = move |Message(bytes)| {
            Ok(RecordBatch::try_new(schema.clone(), vec![Arc::new(BinaryArray::from_vec(vec![&bytes]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            start(self.assignment.clone()).take_until(self.stop.clone().cancelled_owned()).map(row),
        )))
    }
}

#[derive(Default)]
pub struct Codec {
    pub start: Option<Start>,
    pub ballista: BallistaPhysicalExtensionCodec,
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("puppi's codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(own) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let assignment =
            serde_json::from_slice(own).map_err(|error| exec_datafusion_err!("cannot read a task: {error}"))?;
        Ok(TaskPlan::new(assignment, self.start.clone()))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(own) = plan.downcast_ref::<TaskPlan>() else {
            return self.ballista.try_encode(plan, bytes, converter);
        };
        bytes.extend(MARK);
        serde_json::to_writer(bytes, &own.assignment)
            .map_err(|error| exec_datafusion_err!("cannot send a task: {error}"))
    }
}
