//! `stanc`, `stansummary` and `diagnose`.

use gpu_hmc::internals::builtin;
use gpu_hmc::internals::stan::{Layout, Program};
use serde_json::{Value, json};

use crate::support::{COIN, Desk, assert_near};

/// The answer is that of stanc 2.39.
#[test]
fn stanc_describes_a_program() {
    let desk = Desk::with_model(
        "data { array[2] int y; } parameters { array[3] matrix[2, 2] m; } model { m[1, 1] ~ normal(exp(y[1]), 1); }
         generated quantities { complex_vector[2] c; tuple(real, array[2] int) pair; }",
    );
    let expected = json!({
        "inputs": {"y": {"type": "int", "dimensions": 1}},
        "parameters": {"m": {"type": "real", "dimensions": 3}},
        "transformed parameters": {},
        "generated quantities": {
            "c": {"type": "complex", "dimensions": 1},
            "pair": {"type": [{"type": "real", "dimensions": 0}, {"type": "int", "dimensions": 1}], "dimensions": 0},
        },
        "functions": ["exp"], "distributions": ["normal_lupdf"], "included_files": [],
    });
    assert_eq!(serde_json::from_str::<Value>(&desk.run("folder/bin/stanc --info model.stan")).unwrap(), expected);
    desk.fails("folder/bin/stanc --debug-mir model.stan", 2, "--debug-mir");
}

const LAYOUT: Layout = Layout { width: 78, inlines_includes: false, strips_comments: false };

fn formatted(text: &str) -> String {
    Program::parse("model.stan", text, &[]).unwrap().format(LAYOUT)
}

#[test]
fn a_program_is_laid_out_with_its_comments() {
    let cramped = "// Top\nparameters{real<lower=-1,upper=1>x;// why\n\n\nvector[2]v;}model{tuple(real,int)t=(x,1);\
                   if(x<0&&!t.2){target+=-x^2;}else{for(i in{1,2})v[i]~normal(v'*v/* inline */,1)T[0,];}\
                   target+=normal_lpdf(v|x+1000000000.0,x+2000000000.0)+normal_lpdf(v|x+3000000000.0,1);}";
    let expected = "\
// Top
parameters {
  real<lower=-1, upper=1> x; // why

  vector[2] v;
}
model {
  tuple(real, int) t = (x, 1);
  if (x < 0 && !t.2) {
    target += -x ^ 2;
  } else {
    for (i in {1, 2}) v[i] ~ normal(v' * v /* inline */, 1) T[0,];
  }
  target += normal_lpdf(v | x + 1000000000.0, x + 2000000000.0)
      + normal_lpdf(v | x + 3000000000.0, 1);
}
";
    assert_eq!(formatted(cramped), expected);
}

#[test]
fn formatting_changes_only_the_spaces_and_only_once() {
    for model in builtin::ALL {
        let once = formatted(model.program);
        assert_eq!(once.replace(char::is_whitespace, ""), model.program.replace(char::is_whitespace, ""));
        assert_eq!(formatted(&once), once);
    }
}

#[test]
fn stansummary_leaves_out_warm_up_and_keeps_an_earlier_table() {
    let desk = Desk::with_model(COIN);
    let rows: String = [900, 5, 1, 3, 2, 4].map(|x| format!("0,{x},0,0,{x}\n")).concat();
    desk.write(
        "given.csv",
        &format!("# num_warmup = 1\n# thin = 1\n# save_warmup = true\nlp__,m.1.1,m.2.1,m.1.2,m.2.2\n{rows}"),
    );
    let mut command = desk.command("folder/bin/stansummary given.csv --csv_filename=table.csv");
    crate::support::console(command.arg("--percentiles= 10,50"), 0);
    let table = desk.read("table.csv");
    let names: Vec<&str> = table.lines().filter_map(|line| line.split('"').nth(1)).collect();
    assert_eq!(names, ["lp__", "m[1,1]", "m[1,2]", "m[2,1]", "m[2,2]"]);
    let figures = table.split_once("\"m[2,2]\",").unwrap().1.split(',').take(6).map(|figure| figure.parse().unwrap());
    let [mean, _, sd, mad, low, median] = <[f64; 6]>::try_from(figures.collect::<Vec<_>>()).unwrap();
    assert_near(&[mean, sd, mad, low, median], &[3.0, 2.5f64.sqrt(), 1.4826, 1.4, 3.0], 1e-5);
    desk.fails("folder/bin/stansummary given.csv -c table.csv", 1, "table.csv");
    assert_eq!(desk.read("table.csv"), table);
}

#[test]
fn diagnose_counts_what_went_wrong_in_anyones_files() {
    let desk = Desk::with_model(COIN);
    let rows: String = (0..100).map(|row| format!("0,{},{},{row},{row}\n", 7 + row % 2, u8::from(row < 3))).collect();
    desk.write("given.csv", &format!("# max_depth = 8\nlp__,treedepth__,divergent__,energy__,x.1\n{rows}"));
    let report = desk.run("folder/bin/diagnose given.csv");
    for finding in
        ["50 of 100 (50.00%) transitions hit", "3 of 100 (3.00%) transitions ended", "E-BFMI, 0.00", "1.01:\n  x[1]"]
    {
        assert!(report.contains(finding), "{report}");
    }
    assert!(report.ends_with("Processing complete.\n"));
}
