// Building metric families from plain numbers.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>

#include "service/base/histogram.h"

namespace threadmill::service {

using Families = std::vector<prometheus::MetricFamily>;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Adds a family to `families`, and series to that family. A family is left out if it gets none.
class Family {
 public:
  static Family Counter(Families& families, const char* name, const char* help) {
    return {families, {name, help, prometheus::MetricType::Counter, {}}};
  }
  static Family Gauge(Families& families, const char* name, const char* help) {
    return {families, {name, help, prometheus::MetricType::Gauge, {}}};
  }
  static Family Distribution(Families& families, const char* name, const char* help) {
    return {families, {name, help, prometheus::MetricType::Histogram, {}}};
  }

  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family() {
    if (!family_.metric.empty()) families_.push_back(std::move(family_));
  }

  template <typename Number>
  Family& Add(const Number& value, Labels labels = {}) {
    prometheus::ClientMetric& series = family_.metric.emplace_back();
    series.label = std::move(labels);
    series.counter.value = series.gauge.value = static_cast<double>(value);
    return *this;
  }

  template <const auto& kBounds>
  Family& Add(const BasicHistogram<kBounds>& histogram, Labels labels) {
    prometheus::ClientMetric& series = family_.metric.emplace_back();
    series.label = std::move(labels);
    prometheus::ClientMetric::Histogram& shown = series.histogram;
    for (std::size_t i = 0; i < kBounds.size(); ++i) {
      shown.sample_count += histogram.count(i);
      shown.bucket.push_back({shown.sample_count, kBounds.at(i)});
    }
    shown.sample_count += histogram.count(kBounds.size());
    shown.sample_sum = histogram.sum();
    return *this;
  }

 private:
  Family(Families& families, prometheus::MetricFamily family)
      : families_(families), family_(std::move(family)) {}

  Families& families_;
  prometheus::MetricFamily family_;
};

// Adds the usual `process_*` metrics, which cover this process and not its children. What /proc
// does not tell is left out.
void AddProcess(Families& families);

}  // namespace threadmill::service
