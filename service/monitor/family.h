// Building metric families from plain numbers.
#pragma once

#include <utility>
#include <vector>

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>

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

 private:
  Family(Families& families, prometheus::MetricFamily family)
      : families_(families), family_(std::move(family)) {}

  Families& families_;
  prometheus::MetricFamily family_;
};

}  // namespace threadmill::service
