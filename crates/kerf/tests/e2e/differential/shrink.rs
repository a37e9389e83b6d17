//! Cuts a failing case down to what makes it fail.

use serde_json::Value;

use super::control_plane::ControlPlane;
use super::generate::Case;
use super::trial::{self, Outcome};

/// How far below `spec` parts are cut: down to the fields of an affinity's term.
const DEPTH: usize = 5;

pub fn minimise(plane: &ControlPlane, case: Case, outcome: Outcome) -> (Case, Outcome) {
    let mut smallest = Smallest { plane, case, outcome };
    let mut run = smallest.case.objects.len().div_ceil(4);
    while run > 0 {
        for end in (1..=smallest.case.objects.len()).rev().step_by(run) {
            smallest.try_cut(|case| drop(case.objects.drain(end.saturating_sub(run)..end)));
        }
        run /= 2;
    }
    for index in (0..smallest.case.catalog.types.len()).rev() {
        smallest.try_cut(|case| drop(case.catalog.types.remove(index)));
    }
    for index in 0..smallest.case.objects.len() {
        let pointer = match smallest.case.objects[index]["kind"].as_str() {
            Some("Pod" | "Node") => "/spec",
            Some("NodePool" | "DaemonSet") => "/spec/template/spec",
            _ => continue,
        };
        smallest.cut_below(index, pointer, DEPTH);
    }
    (smallest.case, smallest.outcome)
}

struct Smallest<'a> {
    plane: &'a ControlPlane<'a>,
    case: Case,
    outcome: Outcome,
}

impl Smallest<'_> {
    /// Keeps the cut if the case still fails on the same side. The API server refuses many cuts.
    fn try_cut(&mut self, cut: impl FnOnce(&mut Case)) -> bool {
        let mut case = self.case.clone();
        cut(&mut case);
        let side = |outcome: &Outcome| outcome.disagreement.as_ref().map(|it| it.side);
        let outcome = trial::run(self.plane, &case, |_| ()).ok().filter(|it| side(it) == side(&self.outcome));
        outcome.map(|outcome| (self.case, self.outcome) = (case, outcome)).is_some()
    }

    fn cut_below(&mut self, index: usize, pointer: &str, depth: usize) {
        let parts: Vec<String> = match self.case.objects[index].pointer(pointer) {
            _ if depth == 0 => return,
            Some(Value::Object(fields)) => fields.keys().cloned().collect(),
            Some(Value::Array(items)) => (0..items.len()).rev().map(|at| at.to_string()).collect(),
            _ => return,
        };
        for part in parts.iter().filter(|part| !is_essential(part)) {
            let is_cut =
                self.try_cut(|case| match (case.objects[index].pointer_mut(pointer), part.parse()) {
                    (Some(Value::Array(items)), Ok(at)) => drop(items.remove(at)),
                    (Some(Value::Object(fields)), _) => drop(fields.remove(part)),
                    _ => (),
                });
            if !is_cut {
                self.cut_below(index, &format!("{pointer}/{}", part.replace('/', "~1")), depth - 1);
            }
        }
    }
}

/// Fields that are not worth a trial, since the object would be invalid or mean something else.
fn is_essential(field: &str) -> bool {
    ["name", "image", "key", "operator", "values", "effect", "topologyKey", "maxSkew", "whenUnsatisfiable"]
        .contains(&field)
        || ["nodeClassRef", "weight", "containerPort", "labelSelector"].contains(&field)
}
