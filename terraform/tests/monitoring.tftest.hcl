mock_provider "google" {}

variables {
  config_file = "tests/monitoring/running.yaml"
}

run "one_policy_an_alert_serves_every_pipeline_that_is_not_paused" {
  command = plan

  variables {
    notification_channels = ["projects/test-project/notificationChannels/1"]
    disabled_alerts       = ["parked_messages"]
  }

  assert {
    condition     = length(google_monitoring_alert_policy.this) == 11 && !contains(keys(google_monitoring_alert_policy.this), "parked_messages")
    error_message = "Only the disabled alert may be left out."
  }

  assert {
    condition = alltrue([
      for policy in google_monitoring_alert_policy.this :
      length(policy.conditions) == 1 && policy.notification_channels == var.notification_channels &&
      !strcontains(policy.conditions[0].condition_prometheus_query_language[0].query, "vector(1)")
    ])
    error_message = "Each policy must have one live condition, and tell the channel."
  }

  assert {
    condition     = strcontains(local.alerts.no_consumer.query, "pipeline=~\"events|orders|parks\"")
    error_message = "The running pipelines must be watched, and the paused one not."
  }

  assert {
    condition     = strcontains(local.alerts.unwanted_messages.query, "pipeline=~\"events\"")
    error_message = "Only a pipeline with `unwanted: alert` must raise that alert."
  }

  assert {
    condition     = endswith(trimspace(local.alerts.fleet_at_max.query), ">= 7")
    error_message = "The limit must be the config's."
  }

  assert {
    condition     = strcontains(local.alerts.sink_failing.query, "[660s]") && local.alerts.sink_failing.seconds > 660
    error_message = "The window must span two reports, and a departed worker's last one must not open an incident."
  }

  assert {
    condition     = alltrue([for each in google_monitoring_metric_descriptor.this : each.deletion_policy == "ABANDON"])
    error_message = "A destroy must leave the metrics that other deployments share."
  }
}

run "a_fleet_with_a_max_of_zero_pages_only_for_subscriptions" {
  command = plan

  variables {
    config_file = "tests/monitoring/stopped.yaml"
  }

  assert {
    condition = length(google_monitoring_alert_policy.this) == 11 && alltrue([
      for name, policy in google_monitoring_alert_policy.this :
      endswith(policy.conditions[0].condition_prometheus_query_language[0].query, ") unless on () vector(1)") == (name != "subscription_behind")
    ])
    error_message = "Every policy must stay, with a query that returns nothing."
  }

  assert {
    condition     = !contains(keys(google_monitoring_alert_policy.this), "conversion_errors")
    error_message = "Without a table, nothing is converted."
  }

  assert {
    condition     = !contains(keys(google_monitoring_alert_policy.this), "unwanted_messages")
    error_message = "By default unwanted messages are parked, and need no alert of their own."
  }
}

run "a_mistyped_alert_or_channel_fails_the_plan" {
  command = plan

  variables {
    notification_channels = ["ops@example.com"]
    disabled_alerts       = ["parked"]
  }

  expect_failures = [var.notification_channels, var.disabled_alerts]
}
