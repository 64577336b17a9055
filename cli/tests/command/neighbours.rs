//! Views, look-ups and shifts through the command: in pieces where they can be, and always with the same values.

use crate::{Folder, check_failure, doubles, npy};

#[test]
fn a_shift_down_a_table_is_empty_outside_it() {
    let folder = Folder::new();
    folder.put("t.csv", "day,price\n1,2\n2,3\n3,\n4,4\n5,8\n");
    folder.put("names.npy", npy("<i8", "(2,)", &[7_i64, 9].map(i64::to_le_bytes).concat()));
    for (formula, rest, expected) in [
        ("price / shift(price, 1) - 1", "", ",0.5,,,1.0"),
        ("shift(int(day), k)", "k=-2", "3,4,5,,"),
        ("roll(price, 1)", "", "8.0,2.0,3.0,,4.0"),
        ("price[::-1] / price[0]", "", "4.0,2.0,,1.5,1.0"),
        ("names[int(price) % 2] + arange(day.size)", "names=names.npy", "7,10,,10,11"),
        (
            "day - mean(day[price > 2])",
            "",
            "-2.6666666666666665,-1.6666666666666665,-0.6666666666666665,0.3333333333333335,1.3333333333333335",
        ),
    ] {
        let table = folder.eval(formula, &format!("--table t.csv {rest}"));
        let cells: Vec<&str> = table.lines().skip(1).map(|line| line.rsplit(',').next().unwrap()).collect();
        assert_eq!(cells.join(","), expected, "{formula}");
    }
    folder.refuses("eval", "price[1:]", "--table t.csv", 1, "does not fit a table of 5 rows");
    folder.refuses("eval", "day[int(price)]", "--table t.csv", 1, "8");
    folder.put("none.csv", "day,price\n");
    assert_eq!(folder.eval("r = shift(price, 1)", "--table none.csv"), "day,price,r\n");
}

#[test]
fn the_chunks_of_a_table_see_each_other() {
    const ROWS: i64 = 150_000;
    let value = |row: i64| (0..ROWS).contains(&row).then_some(row * row % 1009).filter(|value| value % 13 != 0);
    let shown = |value: Option<i64>| value.map(|value| value.to_string()).unwrap_or_default();
    // Some rows are so long that a margin spans several chunks.
    let label =
        |row: i64| format!("\"a\r\n{}\"", "b".repeat(if row % 30_000 < 3 { 300_000 } else { row as usize % 7 }));
    let table = |header: &str, results: &dyn Fn(i64) -> String| {
        let rows = (0..ROWS).map(|row| format!("{},{}{}\r\n", label(row), shown(value(row)), results(row)));
        format!("{header}\r\n{}", rows.collect::<String>())
    };
    let folder = Folder::new();
    folder.put("t.csv", table("n,x", &|_| String::new()));
    let formula = r#"a, b = int(shift(shift(x, 2), 3) - shift(x, -4)), int(shift(x, -700, edge="edge"))"#;
    let results = |row: i64| {
        let difference = value(row - 5).zip(value(row + 4)).map(|(before, after)| before - after);
        format!(",{},{}", shown(difference), shown(value((row + 700).min(ROWS - 1))))
    };
    assert!(folder.eval(formula, "--table t.csv") == table("n,x,a,b", &results));

    folder.put("bad.csv", format!("n,x\n{}n,oops\n", "n,1\n".repeat(500_000)));
    let output = folder.command("eval", "shift(x, -9000)", "--table bad.csv -o out.csv").output().unwrap();
    check_failure(&output, 1, "line 500002");
}

#[test]
fn large_results_have_the_same_values_in_strips() {
    let (folder, [rows, columns]) = (Folder::new(), [1500_usize, 1600]);
    let z = |row: usize, column: usize| ((row * 31 + column * column) % 997) as f64;
    let grid = |[rows, columns]: [usize; 2], value: &dyn Fn(usize, usize) -> f64| {
        doubles(&format!("({rows}, {columns})"), (0..rows * columns).map(|at| value(at / columns, at % columns)))
    };
    folder.put("z.npy", grid([rows, columns], &z));
    let check = |formula: &str, shape, value: &dyn Fn(usize, usize) -> f64| {
        folder.eval(formula, "z=z.npy -o out.npy");
        assert!(folder.get("out.npy") == grid(shape, value), "{formula}");
    };
    check(r#"shift(z, 1, axis=0, edge="reflect") - roll(z, -1, axis=1)"#, [rows, columns], &|row, column| {
        z(row.abs_diff(1), column) - z(row, (column + 1) % columns)
    });
    check("z.T[::-1, 1:] + z[0][int(z.T[:, 1:])]", [columns, rows - 1], &|row, column| {
        z(column + 1, columns - 1 - row) + z(0, z(column + 1, row) as usize)
    });
    check("z[::-1] - amax(z)", [rows, columns], &|row, column| z(rows - 1 - row, column) - 996.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_larger_than_memory_is_written() {
    use crate::text;
    let line = "ulimit -v 400000; MALLOC_ARENA_MAX=1 RAYON_NUM_THREADS=2 \
        pointfuse eval 'z = x*y; z - shift(z, (1, 1), edge=0)' x=0:1:8192 y=0:1:8192 --backend cpu -o out.npy & \
        wc -c < out.npy";
    let folder = Folder::new();
    folder.shell("mkfifo out.npy");
    let output = folder.shell(line);
    assert_eq!((text(&output.stdout).trim(), &*text(&output.stderr)), ("536871040", ""));
}
