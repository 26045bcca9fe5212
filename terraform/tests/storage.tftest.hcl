mock_provider "google" {}

variables {
  config_file = "tests/storage.yaml"
  release     = "0123456789ab"
}

run "pipelines_share_what_they_name_alike" {
  command = plan

  assert {
    condition     = keys(google_pubsub_topic.this) == ["events"] && keys(google_bigquery_table.this) == ["legacy.raw-log", "streaming.events"]
    error_message = "Each name should create one resource."
  }
  assert {
    condition = slice(jsondecode(google_bigquery_table.this["streaming.events"].schema), 13, 15) == [
      { name = "amount", type = "INT64", mode = "NULLABLE", description = "In cents." },
      { name = "stay", type = "RECORD", mode = "REPEATED", fields = [
        { name = "nights", type = "RANGE", mode = "NULLABLE", rangeElementType = { type = "DATE" } },
        { name = "paid", type = "BOOL", mode = "NULLABLE" },
      ] },
    ]
    error_message = "The pipelines' columns and fields should be merged."
  }
  assert {
    condition = alltrue([
      for table in google_bigquery_table.this : table.time_partitioning[0].field == "ingested_at" && length(setsubtract(table.clustering, slice(jsondecode(table.schema), 0, 13)[*].name)) == 0
    ])
    error_message = "Tables should be partitioned and clustered by standard columns."
  }
  assert {
    condition     = google_bigquery_dataset.this["streaming"].location == "europe-west1"
    error_message = "A dataset should default to the region."
  }
  assert {
    condition     = google_bigquery_routine.deduplicated_between["legacy.raw-log"].routine_id == "raw_log_deduplicated_between"
    error_message = "A routine's name cannot have a hyphen."
  }
}

run "existing_resources_are_only_granted" {
  command = plan

  variables {
    existing_topics           = ["events"]
    existing_datasets         = ["streaming"]
    existing_tables           = { "legacy.raw-log" = {} }
    partition_expiration_days = 2
  }

  assert {
    condition     = length(google_pubsub_topic.this) + length(google_pubsub_subscription.this) + length(google_bigquery_dataset.this) == 0
    error_message = "Existing topics and datasets should not be created, and such a topic has no default subscription."
  }
  assert {
    condition     = keys(merge(google_bigquery_table.this, google_bigquery_table.deduplicated)) == ["streaming.events"]
    error_message = "An existing table should not be created, altered or given a view."
  }
  assert {
    condition     = keys(terraform_data.table_option) == ["streaming.events partition_expiry"]
    error_message = "An existing table should keep its options."
  }
  assert {
    condition     = jsondecode(local.deployment).existing_tables == ["my-project.legacy.raw-log"]
    error_message = "Workers should add no column to an existing table."
  }
  assert {
    condition     = length(google_pubsub_topic_iam_member.worker) == 1 && length(google_bigquery_table_iam_member.worker) == 2
    error_message = "The worker needs a grant on every topic and table."
  }
  assert {
    condition     = google_bigquery_table.this["streaming.events"].time_partitioning[0].expiration_ms == 172800000
    error_message = "Expiry should be in milliseconds."
  }
}

run "misspelt_existing_names_are_refused" {
  command = plan

  variables {
    existing_topics        = ["event"]
    existing_subscriptions = ["event"]
    existing_tables        = { "events" = {} }
  }

  expect_failures = [output.topics, output.subscriptions, output.tables]
}

run "a_negative_expiry_is_refused" {
  command = plan

  variables {
    partition_expiration_days = -1
  }

  expect_failures = [var.partition_expiration_days]
}

run "a_new_topic_keeps_what_it_is_sent_and_no_option_of_a_table_is_set_unasked" {
  command = plan

  assert {
    condition     = toset(values(google_pubsub_topic.this)[*].message_retention_duration) == toset(["86400s"])
    error_message = "A topic with no subscription would discard its messages."
  }

  assert {
    condition     = length(terraform_data.table_option) == 0
    error_message = "An option would be changed that nobody asked for."
  }
}

run "datasets_may_be_billed_by_physical_bytes" {
  command = plan

  variables {
    dataset_storage_billing = "PHYSICAL"
  }

  assert {
    condition     = toset(values(google_bigquery_dataset.this)[*].storage_billing_model) == toset(["PHYSICAL"])
    error_message = "Each of the module's datasets should take the billing model."
  }
}

run "sizes_that_cloud_run_refuses_fail_at_plan" {
  command = plan

  variables {
    worker_size     = { cpu = 4 }
    autoscaler_size = { cpu = 0.25, memory = "2Gi" }
  }

  expect_failures = [var.worker_size, var.autoscaler_size]
}
