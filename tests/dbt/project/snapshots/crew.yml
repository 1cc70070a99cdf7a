snapshots:
  - name: crew_with_leavers
    relation: source('tills', 'crew')
    config:
      unique_key: [id, ship]
      strategy: check
      check_cols: all
      hard_deletes: new_record
      dbt_valid_to_current: "cast('9999-12-31' as timestamp)"
      snapshot_meta_column_names: { dbt_valid_from: since }
