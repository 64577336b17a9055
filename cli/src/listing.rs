//! `pointfuse functions` and `pointfuse devices`.

use pointfuse::{ArrayFunction, DeviceInfo, Error, Operation, TupleFunction};

/// An entry for each function: how it is called, what it computes, its options, and its other names.
pub fn functions() -> String {
    /// A longer call has a line to itself.
    const CALL_WIDTH: usize = 21;
    const PARAMETERS: [&str; 3] = ["x", "y", "z"];
    let call = |name: &str, parameters: &[&str]| {
        let call = format!("{name}({})", parameters.join(", "));
        if call.len() > CALL_WIDTH { format!("{call}\n{:CALL_WIDTH$}", "") } else { format!("{call:CALL_WIDTH$}") }
    };
    let line = |operation: &Operation| {
        let call = call(operation.name(), &PARAMETERS[..operation.arity()]);
        let mut help = operation.help().to_owned();
        if !operation.options().is_empty() {
            help += &format!("; takes `{}=`", operation.options().join("=`, `"));
        }
        if !operation.aliases().is_empty() {
            help += &format!(" (also {})", operation.aliases().join(", "));
        }
        format!("{call} {help}\n")
    };
    let of_tuples = |function: &TupleFunction| {
        let call = call(function.name(), &PARAMETERS[..function.arity()]);
        let results: Vec<_> = function.results().map(Operation::name).collect();
        format!("{call} {}, as the tuple ({})\n", function.help(), results.join(", "))
    };
    let of_arrays =
        |function: &ArrayFunction| format!("{} {}\n", call(function.name(), function.parameters()), function.help());
    let element_wise = Operation::all().iter().map(line).chain(TupleFunction::all().iter().map(of_tuples));
    element_wise.chain(ArrayFunction::all().iter().map(of_arrays)).collect()
}

/// A line for each device, or back end without one: the hello kernel's answer on it, or why it is of no use.
pub fn devices() -> String {
    let line = |device: DeviceInfo| {
        let selector = device.index.map_or(device.backend.into(), |index| format!("{} {index}", device.backend));
        let memory = device.memory.map(|bytes| format!(", {:.1} GiB", bytes as f64 / f64::from(1 << 30)));
        let about = if device.name.is_empty() { device.name } else { device.name + &memory.unwrap_or_default() + ": " };
        match device.hello {
            Ok(answer) => format!("{selector:<9} ok        {about}{answer}\n"),
            Err(Error::Unavailable { reason, .. }) => format!("{selector:<9} unusable  {about}{reason}\n"),
            Err(error) => format!("{selector:<9} unusable  {about}{error}\n"),
        }
    };
    pointfuse::devices().into_iter().map(line).collect()
}
