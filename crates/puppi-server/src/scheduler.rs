//! What the server does unasked: firing schedules, noticing dead runs and posting alerts.

use std::time::Duration;

use chrono::Utc;
use puppi_core::Result;
use puppi_engine::Schedules;

use crate::service::Service;

const BEAT: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Slows down while a chore keeps failing.
struct Backoff(Duration);

impl Backoff {
    async fn after(&mut self, outcome: Result<()>, service: &Service) {
        self.0 = match outcome {
            Ok(()) => BEAT,
            Err(error) => {
                service.warn(&error);
                (self.0 * 2).min(LONGEST_PAUSE)
            }
        };
        tokio::time::sleep(self.0).await;
    }
}

pub async fn keep_time(service: &Service) {
    let (mut schedules, mut backoff) = (Schedules::default(), Backoff(BEAT));
    loop {
        backoff.after(beat(service, &mut schedules).await, service).await;
    }
}

async fn beat(service: &Service, schedules: &mut Schedules) -> Result<()> {
    service.project.recover().await?;
    for key in service.project.due(schedules, Utc::now()).await? {
        let project = service.for_operation();
        match project.fire(&key, Utc::now(), service.stop.clone()).await {
            Ok(Some(started)) => service.follow(project, started),
            missed => {
                project.leave().await;
                missed.map_err(|error| error.within(format!("the schedule of {key}")))?;
            }
        }
    }
    Ok(())
}

pub async fn post_alerts(service: &Service) {
    let mut backoff = Backoff(BEAT);
    loop {
        backoff.after(service.project.post_alerts().await, service).await;
    }
}
