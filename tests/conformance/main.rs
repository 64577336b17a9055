//! What every back end must do. One joins the suite with a line at the end of this file.

#![cfg(feature = "dyn_cpu_backend")]

mod cases;
mod column;
mod derivatives;
mod draws;
mod fits;
mod formulas;
mod groups;
mod halves;
mod holes;
mod indices;
mod integers;
mod loops;
mod manual;
mod missing;
mod moves;
mod operations;
mod plain;
mod reductions;
mod render;
#[path = "../gpu/require.rs"]
mod require;
mod scans;
mod statistics;
mod subject;
mod traced;

use pointfuse::Tier;
use subject::Subject;

/// One element, a vector with a tail, and enough for several threads.
const LENGTHS: [usize; 3] = [1, 17, 100_003];

macro_rules! conformance {
    ($name:ident, $open:expr) => {
        conformance! { $name, $open;
            cases::reported_faults,
            cases::layouts_of_memory,
            cases::outputs_over_inputs,
            cases::kernels_of_similar_formulas,
            cases::many_values_live_across_a_call,
            cases::long_sum,
            #[ignore = "a GPU driver takes a minute or more to compile it"]
            cases::longest_sum,
            cases::broadcasting_and_ranges,
            operations::every_operation_in_every_type,
            operations::operands_of_mixed_types,
            operations::called_instead_of_inlined,
            fits::a_fit_in_each_lane,
            fits::fits_in_heats,
            fits::fits_in_passes,
            formulas::random_formulas,
            formulas::contracted_formulas,
            groups::known_groups,
            groups::refusals_of_groups,
            groups::floats_against_exact_arithmetic,
            groups::similar_floats_and_the_others,
            groups::integers_against_exact_arithmetic,
            groups::histograms_follow_their_edges,
            groups::a_prepared_call_keeps_its_groups,
            halves::every_half_converts,
            halves::results_of_halves,
            indices::indices_of_every_type,
            indices::bytes_as_indices,
            indices::a_table_passes_32_bits,
            indices::only_where_they_count,
            indices::errors_fit_their_indices,
            indices::no_wrong_value_is_stored,
            integers::known_values_and_errors,
            integers::against_exact_arithmetic,
            integers::division_by_plain_numbers,
            integers::long_arrays_of_small_integers,
            integers::sums_against_exact_arithmetic,
            loops::escape_counts,
            loops::bounds_and_nesting,
            loops::step_cap,
            moves::values_of_moves,
            moves::refusals_of_moves,
            moves::random_scripts,
            moves::outputs_over_their_inputs,
            moves::rows_in_one_trip,
            scans::values_of_scans,
            scans::scans_in_every_layout,
            scans::states_of_every_type,
            scans::scans_past_the_cache,
            scans::cumulative_sums_have_one_order,
            scans::products_stay_in_range,
            scans::long_runs_of_integers,
            reductions::fixed_order,
            reductions::each_axis,
            reductions::every_type,
            reductions::empty_and_nan,
            reductions::inside_formulas,
            reductions::products_leave_no_range,
            statistics::known_statistics,
            statistics::against_sorting,
            statistics::extremes_of_large_arrays,
            statistics::variances_do_not_cancel,
            derivatives::at_flats_tails_and_corners,
            derivatives::of_reductions_at_zeros_and_ties,
            derivatives::through_choices_and_loops,
            derivatives::through_reductions,
            missing::known_values,
            missing::reductions_in_every_type,
            missing::markers_and_axes,
            missing::nan_as_pandas_has_it,
            missing::outputs_that_cannot_be_missing,
            missing::draws_ignore_holes,
            missing::logsumexp,
            holes::against_options,
            draws::distributions,
            draws::keys,
            draws::with_parameters,
            render::escape_time_pictures,
            traced::same_bits_as_native
        }
    };
    ($name:ident, $open:expr; $($(#[$attribute:meta])* $area:ident::$check:ident),*) => {
        mod $name {
            use super::*;
            $(#[test]
            $(#[$attribute])*
            fn $check() {
                if let Some(subject) = Subject::open(stringify!($name), $open) {
                    $area::$check(&subject);
                }
            })*
        }
    };
}

conformance!(interpreter, Subject::tier(Tier::Interpreter));
#[cfg(target_arch = "aarch64")]
conformance!(neon, Subject::tier(Tier::Neon));
conformance!(avx2, Subject::tier(Tier::Avx2));
conformance!(avx512, Subject::tier(Tier::Avx512));
#[cfg(feature = "opencl_backend")]
conformance!(opencl, pointfuse::OpenCl::new().map(|opencl| Subject::new(opencl, true)));
#[cfg(feature = "cuda_backend")]
conformance!(cuda, pointfuse::Cuda::new().map(|cuda| Subject::new(cuda, true)));
