//! A function's plan for one set of types, with its kernels loaded on a device.

use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir::{self, Hoisted};
use pointfuse_dyn::plan::{Plan, Signature};
use smallvec::SmallVec;

use super::{Device, DeviceKernel};
use crate::memo::Memo;
use crate::{Function, Result, fork};

pub(super) struct Specialised {
    pub signature: Signature,
    pub plan: Plan,
    /// For each stage, the forms of its kernel that have been needed.
    kernels: Vec<Memo<StageKernel>>,
    /// The latest kernels that the device has loaded. The stages of an unrolled loop repeat a few kernels, which
    /// then count towards compiling together, and share their code.
    loaded: Memo<Loaded>,
    for_small_integers: OnceLock<Option<Arc<Specialised>>>,
}

struct Loaded {
    kernel: Arc<ir::Kernel>,
    on_device: Arc<dyn DeviceKernel>,
}

/// How a stage's kernel is rewritten for the arrays of a call.
#[derive(Clone, PartialEq)]
pub(super) struct Form {
    /// For each input, whether it is *uniform*: one value for all points, which the host knows before the pass.
    pub uniform: SmallVec<[bool; 16]>,
    /// Whether the work on uniform values is *hoisted*: done once, by the host. If not, every input must be uniform.
    pub hoists: bool,
    /// Whether the stores come after all else, so that outputs may overwrite inputs.
    pub stores_last: bool,
}

/// A stage's kernel in one form.
pub(super) struct StageKernel {
    form: Form,
    /// What turns the uniform inputs into the parameters of `body`. Without it, they are the parameters as they stand.
    pub hoisted: Option<Hoisted>,
    /// What runs at each point. Its inputs are those that are not uniform.
    pub body: Arc<ir::Kernel>,
    pub loaded: Arc<dyn DeviceKernel>,
}

impl Specialised {
    pub fn new(function: &Function, signature: Signature) -> Result<Specialised> {
        let plan = function.specialize(&signature)?;
        Ok(Specialised::with_plan(signature, plan))
    }

    fn with_plan(signature: Signature, plan: Plan) -> Specialised {
        let kernels = plan.stages.iter().map(|_| Memo::default()).collect();
        Specialised { signature, plan, kernels, loaded: Memo::default(), for_small_integers: OnceLock::new() }
    }

    /// The same with a plan that assumes small integers, if there is a quicker one.
    pub fn for_small_integers(&self, function: &Function) -> Option<Arc<Specialised>> {
        let make = || {
            let plan = function.specialize_for_small_integers(&self.signature, &self.plan)?;
            Some(Arc::new(Specialised::with_plan(self.signature.clone(), plan)))
        };
        fork::once(&self.for_small_integers, make).clone()
    }

    /// The kernel of the stage with this number, in this form.
    pub fn kernel(&self, stage: usize, form: Form, device: &dyn Device) -> Result<Arc<StageKernel>> {
        let make = || {
            let mut body = self.plan.stages[stage].kernel.clone();
            if form.stores_last {
                body = Arc::new(body.storing_last());
            }
            let mut hoisted = None;
            if form.uniform.contains(&true) {
                body = match form.hoists {
                    true => hoisted.insert(body.hoist(&form.uniform)).body.clone(),
                    false => Arc::new(body.with_inputs_as_params()),
                };
            }
            Ok(StageKernel { form: form.clone(), hoisted, loaded: self.load(&body, device)?, body })
        };
        Ok(self.kernels[stage].find_or_make(|known| known.form == form, make)?.into_owned())
    }

    fn load(&self, kernel: &Arc<ir::Kernel>, device: &dyn Device) -> Result<Arc<dyn DeviceKernel>> {
        let load = || Ok(Loaded { kernel: kernel.clone(), on_device: device.load(kernel)? });
        Ok(self.loaded.find_or_make(|known| known.kernel == *kernel, load)?.on_device.clone())
    }
}
