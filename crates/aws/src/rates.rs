//! How fast kerf calls EC2.
//!
//! EC2 gives each action of an account a token bucket, which everything else in the account draws on
//! too. Its defaults, from "Request throttling for the Amazon EC2 API", as burst and refill a second:
//!
//! | Action | Calls | Instances |
//! |---|---|---|
//! | CreateFleet | 50, 5 | |
//! | TerminateInstances | 100, 5 | 1000, 20 |
//! | CreateTags | 100, 10 | |
//! | DescribeInstances | 100, 20 | |

use kerf_engine::{Allowance, Rate, Rates};

/// A filter takes 200 values. A smaller batch is also cheaper to search for one bad instance.
const BATCH: usize = 100;

const fn allowance(burst: f64, per_second: f64) -> Allowance {
    Allowance { burst, per_second }
}

/// Each call but a launch begins with a DescribeInstances, so those come to 70 and 13 in all. A launch makes
/// one too when it looks for an earlier instance or for its partition. If all do, as in a shortage, the sum is
/// 115 and 17.5, and EC2 may throttle the end of a burst.
pub const RATES: Rates = Rates {
    launch: Rate { name: "create_fleet", batch: 1, calls: allowance(45.0, 4.5), requests: None },
    terminate: Rate {
        name: "terminate_instances",
        batch: BATCH,
        calls: allowance(20.0, 4.0),
        requests: Some(allowance(900.0, 18.0)),
    },
    describe: Rate { name: "describe_instances", batch: BATCH, calls: allowance(20.0, 4.0), requests: None },
    find: Rate { name: "find_instances", batch: 1, calls: allowance(20.0, 4.0), requests: None },
    // No two instances get the same name, so each takes a CreateTags of its own. The volume driver
    // needs that bucket too.
    tag: Rate {
        name: "create_tags",
        batch: BATCH,
        calls: allowance(10.0, 1.0),
        requests: Some(allowance(50.0, 5.0)),
    },
};
