//! Reading a catalog from CSV, as scripts and spreadsheets write it.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use csv::{ReaderBuilder, StringRecord, Trim};
use kerf_model::{Price, label};

use super::{Catalog, CatalogEntry, CatalogError, Zones};
use crate::calls::{
    EbsInfo, GpuDevice, InstanceStorageInfo, InstanceTypeInfo, NetworkCard, NetworkInfo, NeuronDevice,
    ProcessorInfo,
};

const REQUIRED_COLUMNS: [&str; 7] = ["name", "arch", "vcpu", "memory_mib", "enis", "ipv4_per_eni", "price"];
/// Far above any real type, and low enough that no product of two counts overflows.
const MAX_COUNT: i32 = 40_000;

pub(super) fn parse(file: &str, text: &str, with_zones: bool) -> Result<Catalog, CatalogError> {
    let text = text.trim_start_matches('\u{feff}');
    let error = |position: Option<&csv::Position>, problem: String| CatalogError {
        file: file.to_owned(),
        line: line_at(text, position.map_or(0, |position| position.byte() as usize)),
        problem,
    };
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter(text))
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let mut records = reader
        .records()
        .map(|record| record.map_err(|cause| error(cause.position(), cause.to_string())))
        .filter(|record| !record.as_ref().is_ok_and(|record| record.iter().all(str::is_empty)));

    // A title, or Excel's `sep=` line, may come first.
    let is_header =
        |record: &StringRecord| record.iter().any(|name| REQUIRED_COLUMNS.contains(&&*column_name(name)));
    let header =
        records.find(|record| record.as_ref().map_or(true, is_header)).transpose()?.unwrap_or_default();
    let columns: BTreeMap<_, _> =
        header.iter().enumerate().map(|(index, name)| (column_name(name), index)).collect();
    if let Some(missing) = REQUIRED_COLUMNS.iter().find(|name| !columns.contains_key(**name)) {
        let problem = format!("no column {missing}; a catalog needs {}", REQUIRED_COLUMNS.join(", "));
        return Err(error(header.position(), problem));
    }

    let mut entries = Vec::new();
    let mut names = BTreeSet::new();
    for record in records {
        let record = record?;
        let fail = |problem| error(record.position(), problem);
        if record.len() != header.len() {
            return Err(fail(format!("{} fields, but the header has {}", record.len(), header.len())));
        }
        let entry = Row { columns: &columns, record: &record }.entry(with_zones).map_err(fail)?;
        if !names.insert(entry.info.instance_type.clone()) {
            return Err(fail(format!("column name: {} is listed twice", entry.info.instance_type)));
        }
        entries.push(entry);
    }
    if entries.is_empty() {
        return Err(error(header.position(), "no instance types follow the header".into()));
    }
    let date = text.lines().next().and_then(|line| line.strip_prefix("# date:")?.trim().parse().ok());
    Ok(Catalog { date, ..Catalog::from_entries(entries) })
}

fn column_name(heading: &str) -> String {
    heading.to_ascii_lowercase().replace(' ', "_")
}

/// Spreadsheets choose by their locale. The header shows which they chose.
fn delimiter(text: &str) -> u8 {
    let mut lines = text.split(['\n', '\r']).filter(|line| !line.starts_with('#'));
    let header = lines.find(|line| column_name(line).contains("vcpu")).unwrap_or_default();
    let uses = |delimiter: &u8| header.bytes().filter(|byte| byte == delimiter).count();
    [b'\t', b';', b','].into_iter().max_by_key(uses).unwrap_or(b',')
}

/// The reader places a record where the one before it ended, so blank lines and comments may lie between.
fn line_at(text: &str, offset: usize) -> usize {
    let (before, after) = text.split_at_checked(offset).unwrap_or((text, ""));
    let skipped = after.lines().take_while(|line| line.is_empty() || line.starts_with('#')).count();
    1 + before.matches('\n').count() + skipped
}

struct Row<'a> {
    columns: &'a BTreeMap<String, usize>,
    record: &'a StringRecord,
}

impl Row<'_> {
    fn entry(&self, with_zones: bool) -> Result<CatalogEntry, String> {
        let dollars = self.required("price", "a price above 0", |price: &f64| (1e-9..1e6).contains(price))?;
        Ok(CatalogEntry {
            info: self.info()?,
            price: Price::from_dollars_per_hour(dollars),
            zones: self
                .text("zones")
                .filter(|_| with_zones)
                .map_or(Zones::All, |it| Zones::Lettered(it.into())),
        })
    }

    fn info(&self) -> Result<InstanceTypeInfo, String> {
        let bare_metal = self.flag("bare_metal")?.unwrap_or(false);
        let arch: String =
            self.required("arch", "amd64 or arm64", |arch| arch == "amd64" || arch == "arm64")?;
        let mut usage_classes = vec!["on-demand".to_owned()];
        usage_classes.extend(self.flag("spot")?.unwrap_or(true).then(|| "spot".to_owned()));
        Ok(InstanceTypeInfo {
            instance_type: self
                .required("name", "a name like m5.large", |name: &String| label::is_word(name))?,
            bare_metal,
            burstable_performance_supported: self.flag("burstable")?.unwrap_or(false),
            hypervisor: (!bare_metal).then(|| self.text("hypervisor").unwrap_or("nitro").into()),
            supported_usage_classes: usage_classes,
            supported_virtualization_types: vec!["hvm".into()],
            processor_info: ProcessorInfo {
                supported_architectures: vec![if arch == "amd64" { "x86_64".into() } else { arch }],
                manufacturer: self.text("cpu_maker").map(Into::into),
                sustained_clock_speed_ghz: self
                    .optional("cpu_ghz", "a speed", |ghz| (0.0..100.0).contains(ghz))?,
                supported_features: self.words("cpu_features", ""),
            },
            default_vcpus: self.positive("vcpu")?,
            memory_mib: self
                .required("memory_mib", "a whole number above 0", |mib| (1..1 << 32).contains(mib))?,
            instance_storage_info: self.amount("local_disk_gb")?.filter(|gb| *gb > 0).map(|gb| {
                InstanceStorageInfo {
                    total_size_gb: gb.into(),
                    nvme_support: self.text("local_nvme").unwrap_or("required").into(),
                }
            }),
            ebs_info: EbsInfo {
                ebs_optimized_support: self.text("ebs_optimized").unwrap_or("default").into(),
                maximum_bandwidth_mbps: self.amount("ebs_mbps")?,
            },
            network_info: self.network()?,
            gpus: self.gpu()?.into_iter().collect(),
            inference_accelerators: Vec::new(),
            neuron_devices: self.neuron()?.into_iter().collect(),
            placement_strategies: self.words("placement", "cluster partition spread"),
        })
    }

    /// `enis` counts the default card, which alone limits pods. Further cards are taken to be like it.
    fn network(&self) -> Result<NetworkInfo, String> {
        let enis = self.positive("enis")?;
        let cards = self.count("network_cards")?.unwrap_or(1);
        Ok(NetworkInfo {
            maximum_network_interfaces: enis * cards,
            default_network_card_index: 0,
            network_cards: (0..cards)
                .map(|index| NetworkCard { network_card_index: index, maximum_network_interfaces: enis })
                .collect(),
            ipv4_addresses_per_interface: self.positive("ipv4_per_eni")?,
            encryption_in_transit_supported: self.flag("encryption_in_transit")?.unwrap_or(false),
            ena_support: self.text("ena").unwrap_or("required").into(),
            maximum_efa_interfaces: self.count("efa_count")?,
        })
    }

    fn gpu(&self) -> Result<Option<GpuDevice>, String> {
        let Some(count) = self.count("gpu_count")? else { return Ok(None) };
        // A GPU becomes a resource only under EC2's own spelling of its maker.
        let maker: String = self.required("gpu_maker", "the GPU's maker", |_| true)?;
        let spelt = ["NVIDIA", "AMD", "Habana"].into_iter().find(|known| known.eq_ignore_ascii_case(&maker));
        Ok(Some(GpuDevice {
            name: self.text("gpu_name").unwrap_or_default().into(),
            manufacturer: spelt.map_or(maker, Into::into),
            count,
            memory_mib: self.amount("gpu_memory_mib")?.unwrap_or(0),
        }))
    }

    fn neuron(&self) -> Result<Option<NeuronDevice>, String> {
        let Some(count) = self.count("neuron_count")? else { return Ok(None) };
        let name = self.text("neuron_name").unwrap_or_default().into();
        Ok(Some(NeuronDevice { name, count, cores: self.positive("neuron_cores")? }))
    }

    fn text(&self, column: &str) -> Option<&str> {
        self.record.get(*self.columns.get(column)?).filter(|text| !text.is_empty())
    }

    /// `usual` stands in for a column that the file lacks.
    fn words(&self, column: &str, usual: &str) -> Vec<String> {
        let text =
            if self.columns.contains_key(column) { self.text(column).unwrap_or_default() } else { usual };
        text.split_whitespace().map(Into::into).collect()
    }

    fn optional<T: FromStr>(
        &self,
        column: &str,
        wanted: &str,
        valid: fn(&T) -> bool,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(column) else { return Ok(None) };
        // Data frames write whole numbers with a point.
        let value = text.parse().ok().or_else(|| text.strip_suffix(".0")?.parse().ok()).filter(valid);
        value.map(Some).ok_or_else(|| format!("column {column}: expected {wanted}, found {text:?}"))
    }

    fn required<T: FromStr>(&self, column: &str, wanted: &str, valid: fn(&T) -> bool) -> Result<T, String> {
        self.optional(column, wanted, valid)?
            .ok_or_else(|| format!("column {column}: expected {wanted}, found nothing"))
    }

    fn positive(&self, column: &str) -> Result<i32, String> {
        self.required(column, "a whole number from 1 to 40000", |count| (1..=MAX_COUNT).contains(count))
    }

    /// Zero is the same as nothing.
    fn count(&self, column: &str) -> Result<Option<i32>, String> {
        let count =
            self.optional(column, "a whole number up to 40000", |count| (0..=MAX_COUNT).contains(count))?;
        Ok(count.filter(|count| *count > 0))
    }

    fn amount(&self, column: &str) -> Result<Option<i32>, String> {
        self.optional(column, "a whole number", |amount| *amount >= 0)
    }

    /// Spreadsheets write these in capitals.
    fn flag(&self, column: &str) -> Result<Option<bool>, String> {
        let valid = |text: &String| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        Ok(self.optional(column, "true or false", valid)?.map(|text| text.eq_ignore_ascii_case("true")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str =
        "name,arch,vcpu,memory_mib,gpu_count,gpu_maker,enis,ipv4_per_eni,bare_metal,price,zones";

    fn problem(text: &str) -> String {
        Catalog::from_csv("types.csv", text).unwrap_err().to_string()
    }

    #[test]
    fn the_built_in_catalog_has_a_date_prices_and_zones() {
        let catalog = Catalog::builtin();
        assert!(catalog.date().is_some() && catalog.entries().len() > 800);
        let m5 = catalog.get("m5.large").unwrap();
        assert_eq!(
            (m5.info.default_vcpus, m5.info.memory_mib, m5.price.dollars_per_hour()),
            (2, 8192, 0.096)
        );
        let trn1 = catalog.get("trn1.2xlarge").unwrap();
        assert!(trn1.is_offered_in("us-east-1c") && !trn1.is_offered_in("us-east-1a"));
    }

    #[test]
    fn a_file_saved_by_a_spreadsheet_is_read_and_offered_everywhere() {
        let text = format!(
            "\u{feff}{HEADER}\r\n\r\n\"g9.big\",amd64, 4,16384,1,nvidia,4,15,FALSE,1.5,a\r\n,,,,,,,,,,\r\n"
        );
        let catalog = Catalog::from_csv("types.csv", &text).unwrap();
        let [entry] = catalog.entries() else { panic!("{catalog:?}") };
        assert_eq!((entry.info.default_vcpus, entry.info.gpus[0].manufacturer.as_str()), (4, "NVIDIA"));
        assert!(entry.is_offered_in("us-east-1c"));
    }

    #[test]
    fn other_delimiters_headings_and_a_title_are_read() {
        let text =
            "Our prices\nName,Arch,vCPU,Memory MiB,ENIs,IPv4 per ENI,Price\na.b,amd64,2.0,4096,3,10,0.1\n";
        for delimiter in [",", ";", "\t"] {
            let catalog = Catalog::from_csv("types.csv", &text.replace(',', delimiter)).unwrap();
            let info = &catalog.get("a.b").unwrap().info;
            assert_eq!((info.default_vcpus, info.memory_mib), (2, 4096));
        }
    }

    #[test]
    fn errors_name_the_file_line_and_column() {
        let good = "a.b,amd64,2,4096,0,,3,10,false,0.1,";
        for newline in ["\n", "\r\n"] {
            let file = |row: &str| problem(&[HEADER, good, "", "# note", row].join(newline));
            assert_eq!(
                file("c.d,amd64,2,4096,0,,3,10,false,NaN,"),
                "types.csv, line 5: column price: expected a price above 0, found \"NaN\""
            );
            assert_eq!(file(good), "types.csv, line 5: column name: a.b is listed twice");
            assert_eq!(file("c.d,amd64"), "types.csv, line 5: 2 fields, but the header has 11");
        }
        assert!(problem("name,arch\n").starts_with("types.csv, line 1: no column vcpu;"));
        assert!(problem("").starts_with("types.csv, line 1: no column name;"));
        assert_eq!(problem(HEADER), "types.csv, line 1: no instance types follow the header");
    }
}
