// Building metric families from plain numbers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>

#include "service/base/histogram.h"

namespace threadmill::service {

using Families = std::vector<prometheus::MetricFamily>;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Each method adds one series to the family `name`, and makes that family if it is new.
struct MetricsPage {
  void Counter(const char* name, const char* help, const auto& value, Labels labels = {}) {
    Add(name, help, prometheus::MetricType::Counter, std::move(labels)).counter.value =
        static_cast<double>(value);
  }
  void Gauge(const char* name, const char* help, const auto& value, Labels labels = {}) {
    Add(name, help, prometheus::MetricType::Gauge, std::move(labels)).gauge.value =
        static_cast<double>(value);
  }

  template <const auto& kBounds>
  void Distribution(const char* name, const char* help, const BasicHistogram<kBounds>& histogram,
                    Labels labels) {
    auto& shown = Add(name, help, prometheus::MetricType::Histogram, std::move(labels)).histogram;
    for (std::size_t i = 0; i < kBounds.size(); ++i) {
      shown.sample_count += histogram.count(i);
      shown.bucket.push_back({shown.sample_count, kBounds.at(i)});
    }
    shown.sample_count += histogram.count(kBounds.size());
    shown.sample_sum = histogram.sum();
  }

  prometheus::ClientMetric& Add(const char* name, const char* help, prometheus::MetricType type,
                                Labels labels) {
    auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
    if (family == families.end()) family = families.insert(family, {name, help, type, {}});
    prometheus::ClientMetric& series = family->metric.emplace_back();
    series.label = std::move(labels);
    return series;
  }

  Families families;
};

// The labels of a series, and one more.
inline Labels With(Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

// Adds the usual `process_*` metrics, which cover this process and not its children. What /proc
// does not tell is left out.
void AddProcess(MetricsPage& page);

}  // namespace threadmill::service
