//! `pointfuse fit`.

use crate::{Folder, doubles, numbers, text};

/// The line through these rows is 1.9 x + 0.4. The residuals are 0.1, -0.3, 0.3 and -0.1.
const LINE: &str = "x,y,error,note\n0,0.5,1,a\n1,2.0,1,b\n2,4.5,1,c\n3,6.0,1,d\n4,,1,e\n,9,1,f\n";

fn with_line() -> Folder {
    let folder = Folder::new();
    folder.put("line.csv", LINE);
    folder
}

#[test]
fn one_fit_is_summarised() {
    let folder = with_line();
    let summary = folder.run("fit", "y = a*x + b", "--table line.csv a=1 b=0");
    // The variance is 0.1, and the squares of x about its mean add up to 5.
    assert!(summary.starts_with("a = 1.9 ± 0.141421\nb = 0.4 ± 0.264575\nrss = 0.2\nobservations = 4\n"), "{summary}");
    let first_line = |rest: &str| {
        let summary = folder.run("fit", "y = a*x + e", &format!("--table line.csv a=1 e=0.5 {rest}"));
        summary.lines().next().unwrap().to_owned()
    };
    assert_eq!(first_line("--sigma error --absolute-sigma"), "a = 1.9 ± 0.447214");
    assert_eq!(first_line("--sigma s s=2 --absolute-sigma"), "a = 1.9 ± 0.894427");
    assert_eq!(first_line("--sigma 2 --absolute-sigma"), "a = 1.9 ± 0.894427");
    assert_eq!(first_line("--where x<limit limit=2"), "a = 1.5 ± inf");
    assert!(first_line("--fix e").starts_with("a = 1.8571429 ±"));
    assert!(first_line("--bounds a=:1.25 --bounds e=0:9").starts_with("a = 1.25 ±"));

    folder.run("fit", "y = a*x + b", "--table line.csv a=1 b=0 -o fit.tsv");
    assert!(
        text(&folder.get("fit.tsv"))
            .starts_with("a\tb\ta_error\tb_error\trss\tobservations\titerations\tconverged\n1.")
    );
}

#[test]
fn a_stack_gives_maps() {
    let folder = Folder::new();
    let decay =
        |at: i32| if at % 6 == 4 { f64::NAN } else { 3.0 * (-f64::from(at % 6 + 1) * f64::from(at / 6) / 8.0).exp() };
    folder.put("y.npy", doubles("(9, 1, 6)", (0..54).map(decay)));
    folder.put("first.npy", doubles("(6,)", [1.0, 2.0, 4.0, 1.0, 2.0, 4.0]));
    folder.eval("y", "y=y.npy -o y.tif");
    for (data, maps, rates) in [("y.npy", "maps.npz", "maps.npz:k"), ("y.tif", "maps.tif", "maps.tif:2")] {
        let rest = format!("y={data} t=0:1:9 a=first.npy k=1 --free a --axis 0 -o {maps}");
        let output = folder.command("fit", "y = a*exp(-k*t)", &rest).output().unwrap();
        assert!(
            output.status.success() && text(&output.stderr).contains("1 of the 6 fits have not converged: 1 too few")
        );
        let rates = numbers(&folder.eval("round(nan_to_num(coalesce(k, 0)), 9)", &format!("k={rates}")));
        assert_eq!(rates, [1.0, 2.0, 3.0, 4.0, 0.0, 6.0]);
    }
    assert_eq!(folder.eval("size(c)", "c=maps.npz:covariance"), "24\n");
    folder.refuses("fit", "y = a*t", "y=y.npy t=0:1:9 a=1", 1, "`--axis` says where");
    folder.refuses("fit", "y = a*t", "y=y.npy t=0:1:6 a=1 --plot fit.png", 2, "draws one fit");
}

#[test]
fn a_plot_has_the_data_the_curve_and_labels() {
    let folder = with_line();
    for (model, rest) in [("y = a*x + b", "--sigma error"), ("y = a*x + b*error", ""), ("y = a*(x - x[0]) + b", "")] {
        folder.run("fit", model, &format!("--table line.csv a=1 b=0 --plot fit.png {rest}"));
        // Blue dots and a red curve, and dark text in the margins to the left and below.
        let counts = "r = p[..., 0]; b = p[..., 2]; (sum(b > r + 100), sum(r > b + 100), sum(r[:, :36] < 99), sum(r[-40:] < 99))";
        let counts = folder.eval(counts, "p=fit.png");
        let counts = numbers(&counts.lines().nth(1).unwrap().replace(',', "\n"));
        assert!(counts[0] > 100.0 && counts[1] > 2000.0 && counts[2] > 50.0 && counts[3] > 5.0, "{model}: {counts:?}");
    }
}

#[test]
fn what_cannot_be_fitted_is_refused() {
    let folder = with_line();
    folder.put("empty.csv", "x,y\n");
    let refuses = |model, rest: &str, status, cause| {
        folder.refuses("fit", model, &format!("--table line.csv {rest}"), status, cause);
    };
    refuses("y = a*b*x", "a=1 b=1 --plot fit.png -o fit.csv", 1, "do not determine every parameter");
    refuses("y = a*log(x)", "a=1", 1, "infinite or NaN");
    refuses("y = exp(a*x)", "a=1 --max-iterations 1", 1, "reached `--max-iterations 1`");
    refuses("a*x", "a=1", 2, "write `y = …`");
    refuses("y = 2*x", "", 2, "nothing to fit");
    refuses("y = a*x + b", "a=1", 2, "give it a start");
    refuses("z = a*x", "a=1", 2, "help: the columns of");
    refuses("y = a*x", "a=1 q=1", 2, "no such input");
    refuses("y = a*x", "a=1 --fix x", 2, "`x` is none");
    refuses("y = a*x", "a=1 --bounds a=2:", 2, "outside its bounds");
    refuses("y = a*x", "a=1 --bounds a", 2, "NAME=LO:HI");
    refuses("y = a*x", "a=1 --plot fit.svg", 2, "writes a .png");
    refuses("y = a*x", "a=1 -o line.csv", 2, "would replace the data");
    refuses("y = rss*x", "rss=1 -o fit.csv", 2, "give that parameter another");
    folder.refuses("fit", "y = a*x", "--table empty.csv a=1", 1, "it has 0 observations");
    folder.refuses("fit", "y = a*x", "a=1 x=0:1:3", 2, "`y` has no value");
    assert_eq!(text(&folder.get("line.csv")), LINE);
}
