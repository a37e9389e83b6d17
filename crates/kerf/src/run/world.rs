//! Carries out one request on the cluster, the cloud or the solver, and measures it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use kerf_aws::Provider;
use kerf_engine::{CloudError, CloudRequest, CloudResponse, KubeError, KubeRequest, KubeResponse, Outcome};
use kerf_kube::{Client, Term};
use kerf_model::plan::Problem;
use kerf_solver::consolidate::Survey;

use super::metrics::{KubeCall, Measured, Metrics, Stopwatch};

/// The SDK limits each call. This limits a request of many calls, so that the engine always hears back.
const CLOUD_TIMEOUT: Duration = Duration::from_mins(5);

/// What requests are carried out on.
pub struct World {
    pub kube: Client,
    pub cloud: Provider<Measured>,
    pub metrics: Arc<Metrics>,
}

impl World {
    pub async fn ask_kube(&self, controller: &str, term: Term, request: KubeRequest) -> KubeResponse {
        let (call, stopwatch) = (KubeCall::of(&request), Stopwatch::start());
        let kube = self.kube.during(term);
        let response = AssertUnwindSafe(kube.execute(request)).catch_unwind().await;
        self.metrics.asked_kube(call, stopwatch.read());
        response.unwrap_or_else(|_| Err(KubeError::Unknown(self.panicked(controller))))
    }

    pub async fn ask_cloud(&self, controller: &str, request: CloudRequest) -> CloudResponse {
        let stopwatch = Stopwatch::start();
        let answer = AssertUnwindSafe(self.cloud.serve(request.clone(), Timestamp::now())).catch_unwind();
        let unknown = |reason: &str, message| Err(CloudError { reason: reason.into(), message });
        let response = match tokio::time::timeout(CLOUD_TIMEOUT, answer).await {
            Ok(Ok(response)) => response,
            Ok(Err(_)) => unknown("InternalError", self.panicked(controller)),
            Err(_) => {
                self.metrics.timed_out(controller);
                unknown("Timeout", format!("AWS gave no answer within {CLOUD_TIMEOUT:?}"))
            }
        };
        self.metrics.asked_cloud(controller, &request, &response, stopwatch.read());
        response
    }

    pub fn solve(&self, controller: &str, problem: &Problem) -> Outcome {
        let stopwatch = Stopwatch::start();
        let solution = catch_unwind(AssertUnwindSafe(|| kerf_solver::solve(problem)));
        self.metrics.solved(stopwatch.read());
        Outcome::Solved(solution.map_err(|_| self.panicked(controller)))
    }

    pub fn advise(&self, controller: &str, survey: &Survey) -> Outcome {
        let stopwatch = Stopwatch::start();
        let advice = catch_unwind(AssertUnwindSafe(|| kerf_engine::advise(survey)));
        self.metrics.advised(survey.goal, stopwatch.read());
        Outcome::Advised(advice.unwrap_or_else(|_| Err(self.panicked(controller))))
    }

    /// Counts a panic, and words it for the engine.
    fn panicked(&self, controller: &str) -> String {
        self.metrics.panicked(controller);
        "the request's task panicked".to_owned()
    }
}
