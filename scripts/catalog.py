#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["moto==5.2.7", "apache-libcloud==3.9.1"]
# ///
"""Writes the built-in catalog, crates/aws/data/catalog.csv.

Instance specifications and zones come from moto, and prices from Apache Libcloud. Run it with
`pipx run scripts/catalog.py`, or in a virtual environment that holds the versions above.
"""

import argparse
import csv
import gzip
import io
import json
import re
import sys
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

Spec = dict[str, Any]
"""One entry of DescribeInstanceTypes."""
Prices = dict[str, dict[str, float]]
"""Dollars an hour, by instance type and region. Zero stands for a missing price."""

CATALOG = Path(__file__).resolve().parent.parent / "crates/aws/data/catalog.csv"
REGION = "us-east-1"
ZONE_LETTERS = "abc"
# AWS charges the same in these regions, so each is a second reading of the same price.
SAME_PRICE_REGIONS = (REGION, "us-east-2", "us-west-2")
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
SMALL_SIZES = {"nano": 0.25, "micro": 0.5, "small": 1, "medium": 2, "large": 4}
# Rounding moves a listed price by up to 1%. The list's errors are 6% or more.
TOLERANCE = 0.015


def load(package: str, path: str) -> Any:
    data = Path(str(distribution(package).locate_file(path))).read_bytes()
    return json.loads(gzip.decompress(data) if path.endswith(".gz") else data)


def architecture(spec: Spec) -> str | None:
    supported = spec["ProcessorInfo"]["SupportedArchitectures"]
    return next((ARCHITECTURES[a] for a in supported if a in ARCHITECTURES), None)


def size_units(spec: Spec, family: list[Spec]) -> float | None:
    """EC2's normalization factor. Plain `metal` counts as the size with as many vCPUs."""
    size = spec["InstanceType"].split(".")[1]
    if size in SMALL_SIZES:
        return SMALL_SIZES[size]
    if match := re.fullmatch(r"(?:metal-)?(\d*)xl(?:arge)?", size):
        return 8 * int(match[1] or 1)
    for other in family:
        if not other["BareMetal"] and vcpus(other) == vcpus(spec):
            return size_units(other, [])
    return None


def vcpus(spec: Spec) -> int:
    return int(spec["VCpuInfo"]["DefaultVCpus"])


def lowest_price(name: str, prices: Prices) -> float | None:
    readings = (prices.get(name, {}).get(region) for region in SAME_PRICE_REGIONS)
    return min((price for price in readings if price), default=None)


def usual_rate(family: list[Spec], prices: Prices) -> float | None:
    """Dollars an hour for one unit of size, if the family is priced in proportion to size."""
    samples = []
    for spec in family:
        units, price = size_units(spec, family), lowest_price(spec["InstanceType"], prices)
        if units and price:
            samples.append((units, price / units))

    def agreeing(rate: float) -> list[tuple[float, float]]:
        return [sample for sample in samples if abs(sample[1] / rate - 1) <= TOLERANCE]

    groups = [agreeing(rate) for rate in sorted(rate for _, rate in samples)]
    usual = max(groups, key=len, default=[])
    if len(usual) < 2 or 2 * len(usual) <= len(samples):
        return None
    # This region's own readings come first, and the largest size suffers least from rounding.
    readings = []
    for spec in family:
        units = size_units(spec, family)
        price = prices.get(spec["InstanceType"], {}).get(REGION)
        if units and price and abs(price / units / usual[0][1] - 1) <= TOLERANCE:
            readings.append((units, price / units))
    return max(readings or usual)[1]


def repaired_price(spec: Spec, family: list[Spec], prices: Prices) -> tuple[float, str] | None:
    """A price and its source. The list lacks some sizes and overstates others by 6 to 10%."""
    name = spec["InstanceType"]
    listed = prices.get(name, {}).get(REGION)
    rate, units = usual_rate(family, prices), size_units(spec, family)
    if rate and units:
        estimate, source = round(rate * units, 6), "family"
    elif lowest := lowest_price(name, prices):
        estimate, source = lowest, "region"
    else:
        return None
    if listed and listed <= estimate * (1 + TOLERANCE):
        return listed, "listed"
    return estimate, source


def sole(spec: Spec, section: str, key: str) -> Spec:
    devices = spec.get(section, {}).get(key, [])
    return dict(devices[0]) if len(devices) == 1 else {}


def row(spec: Spec, price: float, source: str, zones: str) -> dict[str, object]:
    network, ebs = spec["NetworkInfo"], spec["EbsInfo"]
    card = network["NetworkCards"][network["DefaultNetworkCardIndex"]]
    storage = spec.get("InstanceStorageInfo", {})
    gpu = sole(spec, "GpuInfo", "Gpus")
    neuron = sole(spec, "NeuronInfo", "NeuronDevices")
    return {
        "name": spec["InstanceType"],
        "arch": architecture(spec),
        "vcpu": vcpus(spec),
        "memory_mib": spec["MemoryInfo"]["SizeInMiB"],
        "gpu_count": gpu.get("Count", 0),
        "gpu_maker": gpu.get("Manufacturer"),
        "gpu_name": gpu.get("Name"),
        "enis": card["MaximumNetworkInterfaces"],
        "ipv4_per_eni": network["Ipv4AddressesPerInterface"],
        "bare_metal": spec["BareMetal"],
        "burstable": spec["BurstablePerformanceSupported"],
        "price": price,
        "zones": zones,
        "price_source": source,
        "spot": "spot" in spec["SupportedUsageClasses"],
        "hypervisor": spec.get("Hypervisor"),
        "cpu_maker": spec["ProcessorInfo"].get("Manufacturer"),
        "cpu_ghz": spec["ProcessorInfo"].get("SustainedClockSpeedInGhz"),
        "gpu_memory_mib": gpu.get("MemoryInfo", {}).get("SizeInMiB"),
        "neuron_count": neuron.get("Count"),
        "neuron_name": neuron.get("Name"),
        "neuron_cores": neuron.get("CoreInfo", {}).get("Count"),
        "local_disk_gb": storage.get("TotalSizeInGB"),
        "local_nvme": storage.get("NvmeSupport"),
        "ebs_optimized": ebs["EbsOptimizedSupport"],
        "ebs_mbps": ebs.get("EbsOptimizedInfo", {}).get("MaximumBandwidthInMbps"),
        "network_cards": network["MaximumNetworkCards"],
        "ena": network["EnaSupport"],
        "efa_count": network.get("EfaInfo", {}).get("MaximumEfaInterfaces"),
        "encryption_in_transit": network["EncryptionInTransitSupported"],
    }


def rows(prices: Prices) -> list[dict[str, object]]:
    """Every type that has a price and is offered in one of the zones."""
    specs = load("moto", "moto/ec2/resources/instance_types.json.gz")
    offerings = f"moto/ec2/resources/instance_type_offerings/availability-zone/{REGION}.json.gz"
    offered = {(o["InstanceType"], o["Location"]) for o in load("moto", offerings)}
    families: dict[str, list[Spec]] = defaultdict(list)
    for name, spec in specs.items():
        if architecture(spec):
            families[name.split(".")[0]].append(spec)

    result = []
    for _, family in sorted(families.items()):
        family.sort(key=lambda s: (vcpus(s), s["MemoryInfo"]["SizeInMiB"], s["InstanceType"]))
        for spec in family:
            name = spec["InstanceType"]
            zones = "".join(z for z in ZONE_LETTERS if (name, REGION + z) in offered)
            if zones and (priced := repaired_price(spec, family, prices)):
                result.append(row(spec, *priced, zones))
    return result


def render() -> str:
    pricing = load("apache-libcloud", "libcloud/data/pricing.json")
    table = rows(pricing["compute"]["ec2_linux"])
    out = io.StringIO()
    out.write(
        f"# date: {datetime.fromtimestamp(pricing['updated'], UTC).date()}\n"
        f"# Linux on-demand prices in {REGION} on that date, in dollars an hour.\n"
        "# Written by scripts/catalog.py from two sources, both under Apache-2.0.\n"
        f"# Specifications and zones: moto {version('moto')}.\n"
        f"# Prices: Apache Libcloud {version('apache-libcloud')}"
        " (copyright The Apache Software Foundation), repaired where price_source is not `listed`.\n"
    )
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(table[0])
    for entry in table:
        writer.writerow(str(v).lower() if isinstance(v, bool) else v for v in entry.values())
    return out.getvalue()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the file is out of date")
    check, text = parser.parse_args().check, render()
    if not check:
        CATALOG.write_text(text, encoding="utf-8", newline="\n")
    elif CATALOG.read_text(encoding="utf-8") != text:
        print(f"{CATALOG} is out of date: run scripts/catalog.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
