//! Scans down a table: streamed where they look only back, and always with the same values.

use crate::{Folder, check_failure};

#[test]
fn a_scan_passes_over_empty_cells() {
    let folder = Folder::new();
    folder.put("t.csv", "day,price\n1,2\n2,4\n3,\n4,3\n5,8\n");
    for (formula, expected) in [
        ("peak = price[0]; scan { peak = max(peak, price) }; 1 - price/peak", "0.0,0.0,,0.25,0.0"),
        ("last = null; scan { last = coalesce(price, last) }; last", "2.0,4.0,4.0,3.0,8.0"),
        ("cumsum(price > 2)", "0,1,,2,3"),
        ("left = 0; scan(reverse=true) { left += price }; left", "17.0,15.0,,11.0,8.0"),
        ("cummax(price) / sum(day > 1)", "0.5,1.0,,1.0,2.0"),
    ] {
        let table = folder.eval(formula, "--table t.csv");
        let cells: Vec<&str> = table.lines().skip(1).map(|line| line.rsplit(',').next().unwrap()).collect();
        assert_eq!(cells.join(","), expected, "{formula}");
    }
    folder.put("none.csv", "day,price\n");
    assert_eq!(folder.eval("r = cumsum(price) - price[0]", "--table none.csv"), "day,price,r\n");
}

#[test]
fn a_streamed_scan_has_the_values_of_a_whole_one() {
    let folder = Folder::new();
    let cell = |row: u64| if row % 13 == 5 { String::new() } else { ((row * row % 1009) as f64 / 337.0).to_string() };
    folder
        .put("t.csv", format!("n,x\n{}", (0..270_000).map(|row| format!("{row},{}\n", cell(row))).collect::<String>()));
    let formula = "level = f32(x[0]); ups = 0; t = 0.0; low = u8(200)
        scan { level += rate*(f32(x) - level); ups += x > shift(x, 2, edge=0); t += 0.1; low = min(low, u8(70*x)) }
        a, b, c, d, f, g = level*t, ups, ~low, cumsum(x + uniform()), cumprod(1 + (x - 1.5)/1000), cummin(int(x) - int(n))";
    // A sum makes the command hold the columns.
    let held = formula.replace("level*t", "level*t + f32(0*sum(n))");
    let [streamed, held] = [formula, &held].map(|formula| folder.eval(formula, "--table t.csv rate=0.01 --seed 1"));
    assert!(streamed == held);

    folder.put("bad.csv", format!("n,x\n{0}n,oops\n{0}", "n,1\n".repeat(300_000)));
    let output = folder.command("eval", "cumsum(x)", "--table bad.csv -o out.csv").output().unwrap();
    check_failure(&output, 1, "line 300002");
}

#[cfg(unix)]
#[test]
fn a_scan_reads_an_endless_pipe() {
    let output =
        Folder::new().shell("(echo x; yes 2) | pointfuse eval 'cumsum(int(x))' --table - | head -n 300001 | tail -n 1");
    assert_eq!(crate::text(&output.stdout), "2,600000\n");
}

#[test]
fn a_streamed_scan_of_halves_carries_all_its_digits() {
    let folder = Folder::new();
    folder.put(
        "t.csv",
        format!("n,x\n{}", (0..200_000_u64).map(|n| format!("{n},0.{}\n", n * n % 13)).collect::<String>()),
    );
    let formula = "h = f16(x); level = h[0] / 3; scan { level += (h - level) / 9000 }
        a, b, c, d = level, cumsum(bf16(x) - 0.3), shift(h, 2) == 0.1, cummin(h + f16(h == 0)) == 0.1";
    let held = formula.replace("== 0.1,", "== 0.1 and sum(n) > 0,");
    let [streamed, held] = [formula, &held].map(|formula| folder.eval(formula, "--table t.csv"));
    assert!(streamed == held);
}
