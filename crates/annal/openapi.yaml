# The tests send each operation's x-example-queries, with its example of a body, in the order of this file.
openapi: 3.1.0
info:
  title: annal
  version: 0.1.0
  summary: A historian that keeps metrics, plant points and objects on one timeline
  description: >-
    Every GET also answers HEAD. A POST that has no other body may give its parameters as a form.
    A server without tokens, which listens only on loopback, asks for none.
    A reader's answer that may be incomplete has the header X-Annal-Warning, and as JSON also `warnings`.
  license: {name: Apache-2.0, identifier: Apache-2.0}
tags:
  - {name: Native, description: annal's own routes}
  - {name: Prometheus, description: The HTTP API of Prometheus 3.5}
  - {name: InfluxDB, description: "Line protocol, and what its clients ask first"}
  - {name: IoTDB, description: REST v2 of Apache IoTDB 1.3}
  - {name: Nodes, description: "What one annal asks of another, in formats of its own"}
  - {name: Web page}
security: [{bearer: []}, {basic: []}, {}]

paths:
  /api/v1/points:
    post:
      tags: [Native]
      summary: Write samples of any type, and settings
      parameters:
        - {$ref: "#/components/parameters/overwrite"}
        - {$ref: "#/components/parameters/on_conflict"}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/History"}
            example:
              series:
                - {path: root.plant.pump1.temp, unit: °C, samples: [{t: "2026-03-01T08:00:00Z", v: 21.5}]}
                - {labels: {__name__: strokes}, type: int, samples: [{t: 1772352000, v: 7, q: Uncertain}]}
      x-example-queries:
        - on_conflict=next
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/columns:
    post:
      tags: [Native]
      summary: Write samples in bulk, in the binary form that `annal import` sends
      requestBody:
        required: true
        content:
          application/octet-stream: {example: "ANCO\x01"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/objects/{path}:
    parameters:
      - {name: path, in: path, required: true, schema: {type: string}, example: root.road.cam1.frame}
    put:
      tags: [Native]
      summary: Store one object
      description: >-
        The body may have any content type, which is kept. Another object at that time is a 409.
      parameters:
        - {$ref: "#/components/parameters/time"}
        - {$ref: "#/components/parameters/quality"}
        - {$ref: "#/components/parameters/attr"}
        - {$ref: "#/components/parameters/attrs"}
        - {$ref: "#/components/parameters/overwrite"}
        - {$ref: "#/components/parameters/on_conflict"}
      requestBody:
        required: true
        content:
          application/octet-stream: {example: bytes}
      x-example-queries:
        - time=2026-03-01T08:00:00Z&attr.speed=87
        - time=2026-03-01T08:00:00Z&on_conflict=next
      responses:
        "200":
          description: It was there already
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        "201":
          description: On disk
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      tags: [Native]
      summary: Store each part of a form as an object, by default in this series
      parameters:
        - {$ref: "#/components/parameters/time"}
        - {$ref: "#/components/parameters/quality"}
        - {$ref: "#/components/parameters/attr"}
        - {$ref: "#/components/parameters/attrs"}
        - {$ref: "#/components/parameters/overwrite"}
        - {$ref: "#/components/parameters/on_conflict"}
      requestBody:
        required: true
        content:
          multipart/form-data: {example: {file: bytes}}
      x-example-queries:
        - on_conflict=next
      responses:
        "200":
          description: All were there already
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}
        "201":
          description: On disk
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      tags: [Native]
      summary: Fetch one object, or a time range as a tar
      description: >-
        For a tar, the path may be a pattern.
      parameters:
        - {name: time, in: query, schema: {$ref: "#/components/schemas/Time"},
           description: The object at exactly this time}
        - {name: asof, in: query, schema: {$ref: "#/components/schemas/Time"},
           description: "The newest at or before this time, by default now"}
        - {$ref: "#/components/parameters/start"}
        - {$ref: "#/components/parameters/end"}
        - {name: format, in: query, schema: {type: string, enum: [tar]}, description: Implied by start or end}
        - {$ref: "#/components/parameters/where"}
      x-example-queries:
        - time=2026-03-01T08:00:00Z
        - format=tar&where=speed>80
      responses:
        "200": {description: "The bytes, or the tar", content: {"*/*": {}}}
        "206": {description: The range that was asked for, content: {"*/*": {}}}
        "304": {description: It has the ETag in If-None-Match}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/objects:
    post:
      tags: [Native]
      summary: Store each part of a form as an object
      description: >-
        A part's name is like the end of a PUT's URL, such as `root.road.cam1.frame?time=1772352000`.
      parameters:
        - {$ref: "#/components/parameters/time"}
        - {$ref: "#/components/parameters/quality"}
        - {$ref: "#/components/parameters/attr"}
        - {$ref: "#/components/parameters/attrs"}
        - {$ref: "#/components/parameters/overwrite"}
        - {$ref: "#/components/parameters/on_conflict"}
      requestBody:
        required: true
        content:
          multipart/form-data: {example: {root.road.cam2.frame: bytes}}
      x-example-queries:
        - on_conflict=next
      responses:
        "200":
          description: All were there already
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}
        "201":
          description: On disk
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/history:
    get: &history
      tags: [Native]
      summary: Read raw, last, interpolated, plot or aggregate values
      description: >-
        A parameter that is of no use to the mode is refused.
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/start"}
        - {$ref: "#/components/parameters/end"}
        - {name: mode, in: query, schema: {type: string, enum: [raw, last, interpolated, plot, aggregate], default: raw},
           description: What to read}
        - {name: format, in: query, schema: {type: string, enum: [json, csv, parquet], default: json},
           description: Of the reply}
        - {name: layout, in: query, schema: {type: string, enum: [simple, long, wide], default: simple},
           description: Of CSV}
        - {name: tz, in: query, schema: {type: string},
           description: "The zone of steps, and of the times in long and wide CSV"}
        - {$ref: "#/components/parameters/where"}
        - {name: attr, in: query, schema: {type: string},
           description: Read this attribute in place of each object}
        - {name: bounds, in: query, schema: {type: boolean, default: false},
           description: "In raw and plot, add the samples at or just outside start and end"}
        - {name: direction, in: query, schema: {type: string, enum: [forward, backward], default: forward},
           description: In raw}
        - {name: limit, in: query, schema: {type: integer},
           description: "In raw, the most samples of each series"}
        - {name: after, in: query, schema: {$ref: "#/components/schemas/Time"},
           description: "In raw, the reply's next"}
        - {name: pixels, in: query, schema: {type: integer, default: 800}, description: In plot}
        - {name: step, in: query, schema: {type: string},
           description: "Seconds, or like 500ms, 1h30m, 1d or 3mo"}
        - {name: times, in: query, schema: {type: string},
           description: "In interpolated, times with commas in place of a step"}
        - {name: fn, in: query, schema: {type: string},
           description: "In aggregate, OPC UA's name of the function, or Sum, Median, Percentile or Increase"}
        - {name: percentile, in: query, schema: {type: number}, description: "For Percentile, from 0 to 100"}
        - {name: per, in: query, schema: {type: string, default: 1s},
           description: "For Total and Total2, the time that the values are a rate of"}
        - {name: extrapolate, in: query, schema: {type: string, enum: [stepped, sloped], default: stepped},
           description: After the last sample}
        - {name: treat_uncertain_as_bad, in: query, schema: {type: boolean, default: true},
           description: As in OPC UA}
        - {name: percent_good, in: query, schema: {type: integer, default: 100}, description: As in OPC UA}
        - {name: percent_bad, in: query, schema: {type: integer, default: 100}, description: As in OPC UA}
      x-example-queries:
        - path=root.**&direction=backward&limit=1
        - match=strokes&mode=last&format=parquet
        - path=root.plant.**&mode=plot&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z
        - path=root.plant.**&format=csv&layout=long
        - path=root.plant.**&mode=interpolated&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z&step=1h&extrapolate=sloped&format=csv&layout=wide
        - path=root.plant.**&mode=aggregate&fn=Total2&per=1h&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z
        - path=root.plant.**&mode=aggregate&fn=Percentile&percentile=90&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z
      responses:
        "200":
          description: The series, in order of path
          content:
            application/json: {schema: {$ref: "#/components/schemas/History"}}
            text/csv: {}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}
    post: *history
    delete:
      tags: [Native]
      summary: Delete a time range
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {name: start, in: query, required: true, schema: {$ref: "#/components/schemas/Time"},
           description: Included}
        - {name: end, in: query, required: true, schema: {$ref: "#/components/schemas/Time"},
           description: Not included}
        - {$ref: "#/components/parameters/where"}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - path=root.plant.**&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z&dry_run=true
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/live:
    get:
      tags: [Native]
      summary: Follow samples as they are written
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {name: last, in: query, schema: {type: boolean, default: true},
           description: Begin with each series' last value}
      x-example-queries:
        - path=root.plant.**
      responses:
        "200": {description: "Events, each shaped as a reply of history", content: {text/event-stream: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tree:
    get:
      tags: [Native]
      summary: List the nodes under one
      parameters:
        - {name: path, in: query, schema: {type: string, default: root}, description: The node}
        - {name: limit, in: query, schema: {type: integer}, description: The most nodes}
        - {name: after, in: query, schema: {type: string}, description: The reply's next}
      x-example-queries:
        - path=root.plant.pump1
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Nodes"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Native]
      summary: Drop series, with their samples and settings
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - path=root.plant.**&dry_run=true
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/search:
    get:
      tags: [Native]
      summary: Find series by words in their names and descriptions
      parameters:
        - {name: q, in: query, schema: {type: string}, description: The words}
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {name: limit, in: query, schema: {type: integer, default: 100}, description: The most series}
      x-example-queries:
        - q=pump
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/rename:
    post:
      tags: [Native]
      summary: Move a series, and all under it
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: A path}
        - {name: to, in: query, required: true, schema: {type: string}, description: A free path}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - from=root.plant.pump1&to=root.north.feed&dry_run=true
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/settings:
    post:
      tags: [Native]
      summary: Change the settings of series
      description: >-
        A path with a wildcard is also kept as a rule, for the series that come later.
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {name: unit, in: query, schema: {type: string}, description: Empty text clears it}
        - {name: description, in: query, schema: {type: string}, description: Empty text clears it}
        - {name: stepped, in: query, schema: {type: boolean}, description: A value lasts until the next}
        - {name: hold, in: query, schema: {type: boolean}, description: The last value stays in force}
        - {name: source, in: query, schema: {type: string},
           description: What line protocol made the name from}
      x-example-queries:
        - path=root.plant.**&stepped=true
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}
    get:
      tags: [Native]
      summary: List the rules for settings
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/SettingsRules"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Native]
      summary: End a rule for settings
      parameters:
        - {name: path, in: query, required: true, schema: {type: string}, description: The rule's pattern}
      x-example-queries:
        - path=root.plant.**
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/whoami:
    get:
      tags: [Native]
      summary: Tell a token what it may do
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/node/tail:
    post:
      tags: [Nodes]
      summary: Give a writer's manifest and log after a place
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [node, epoch, lease, place]}
      responses:
        "200": {description: The bytes, content: {application/octet-stream: {}}}
        "204": {description: Nothing is new}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/node/file:
    post:
      tags: [Nodes]
      summary: Give part of a writer's file
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema: {type: object, required: [node, epoch, lease, path, length]}
      responses:
        "200": {description: The bytes, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/flush:
    post:
      tags: [Native]
      summary: Write recent samples to segments
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/compact:
    post:
      tags: [Native]
      summary: Flush, merge segments, and free what is deleted
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/erase:
    post:
      tags: [Native]
      summary: Remove objects from the disk for good
      parameters:
        - {name: where, in: query, required: true, schema: {type: string},
           description: A condition on attributes}
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/start"}
        - {$ref: "#/components/parameters/end"}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - where=speed>80&dry_run=true
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/retention:
    post:
      tags: [Native]
      summary: Store a retention rule
      parameters:
        - {name: path, in: query, schema: {type: string}, description: The rule's pattern}
        - {name: match, in: query, schema: {type: string}, description: Or the rule's selector}
        - {name: keep, in: query, required: true, schema: {type: string},
           description: "forever, or like 30d or 10y"}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - path=root.road.**&keep=1s&dry_run=true
        - path=root.road.**&keep=forever
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Expiry"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      tags: [Native]
      summary: List the retention rules and the quota
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Retention"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      tags: [Native]
      summary: Take a stored retention rule away
      parameters:
        - {name: path, in: query, schema: {type: string}, description: The rule's pattern}
        - {name: match, in: query, schema: {type: string}, description: Or the rule's selector}
        - {$ref: "#/components/parameters/dry_run"}
      x-example-queries:
        - path=root.road.**
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Expiry"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/retention/trust_clock:
    post:
      tags: [Native]
      summary: Make retention follow the machine's clock
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Advance"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/snapshots:
    post:
      tags: [Native]
      summary: Take a snapshot
      parameters:
        - {name: name, in: query, schema: {type: string}, description: By default the time}
      x-example-queries:
        - name=before-upgrade
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      tags: [Native]
      summary: List the snapshots
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshots"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/snapshots/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}, example: before-upgrade}
    delete:
      tags: [Native]
      summary: Delete a snapshot
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/scrub:
    post:
      tags: [Native]
      summary: Start a pass of the scrub
      responses:
        "202": {description: Started}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status/scrub:
    get:
      tags: [Native]
      summary: The scrub's progress, and the damage found
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Scrub"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status/replication:
    get:
      tags: [Native]
      summary: How far each replica has come
      responses:
        "200":
          description: The answer
          content: {application/json: {schema: {$ref: "#/components/schemas/Replicas"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/replicate:
    post:
      tags: [Nodes]
      summary: Take a site's changes
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        "200": {description: A receipt, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status/stats:
    get:
      tags: [Native]
      summary: The server's figures, for people
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status/figures:
    get:
      tags: [Native]
      summary: The server's figures, for the web page
      responses:
        "200": {description: The answer, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      tags: [Native]
      summary: This file
      security: []
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}
  /-/reload:
    post: &reload
      tags: [Native]
      summary: Read tokens, certificates and retention again
      parameters:
        - {$ref: "#/components/parameters/dry_run"}
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
    put: *reload
  /api/v1/write:
    post:
      tags: [Prometheus]
      summary: Remote write 1.0 and 2.0
      requestBody:
        required: true
        content:
          application/x-protobuf: {}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/read:
    post:
      tags: [Prometheus]
      summary: Remote read
      requestBody:
        required: true
        content:
          application/x-protobuf: {}
      responses:
        "200":
          description: Samples, or streamed chunks
          content:
            application/x-protobuf: {}
            application/x-streamed-protobuf: {}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/query:
    get: &query
      tags: [Prometheus]
      summary: Evaluate PromQL at one time
      parameters:
        - {$ref: "#/components/parameters/query"}
        - {name: time, in: query, schema: {$ref: "#/components/schemas/Time"}, description: By default now}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/timeout"}
        - {$ref: "#/components/parameters/lookback_delta"}
      x-example-queries:
        - query=temp
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *query
  /api/v1/query_range:
    get: &query_range
      tags: [Prometheus]
      summary: Evaluate PromQL at each step
      parameters:
        - {$ref: "#/components/parameters/query"}
        - {name: start, in: query, required: true, schema: {$ref: "#/components/schemas/Time"},
           description: Included}
        - {name: end, in: query, required: true, schema: {$ref: "#/components/schemas/Time"},
           description: Included}
        - {name: step, in: query, required: true, schema: {type: string},
           description: "Seconds, or like 1h30m"}
        - {$ref: "#/components/parameters/limit"}
        - {$ref: "#/components/parameters/timeout"}
        - {$ref: "#/components/parameters/lookback_delta"}
      x-example-queries:
        - query=temp&start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z&step=1h
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *query_range
  /api/v1/format_query:
    get: &format_query
      tags: [Prometheus]
      summary: Lay a query out
      parameters:
        - {$ref: "#/components/parameters/query"}
      x-example-queries:
        - query=sum(temp)
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *format_query
  /api/v1/query_exemplars:
    get: &query_exemplars
      tags: [Prometheus]
      summary: The exemplars of the series that a query selects
      parameters:
        - {$ref: "#/components/parameters/query"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
      x-example-queries:
        - query=temp
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *query_exemplars
  /api/v1/series:
    get: &series
      tags: [Prometheus]
      summary: The label sets that match
      parameters:
        - {$ref: "#/components/parameters/required_matches"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
        - {$ref: "#/components/parameters/limit"}
      x-example-queries:
        - match[]=temp
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *series
  /api/v1/labels:
    get: &labels
      tags: [Prometheus]
      summary: Label names
      parameters:
        - {$ref: "#/components/parameters/matches"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *labels
  /api/v1/label/{name}/values:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}, example: __name__}
    get: &values
      tags: [Prometheus]
      summary: A label's values
      parameters:
        - {$ref: "#/components/parameters/matches"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *values
  /api/v1/metadata:
    get: &metadata
      tags: [Prometheus]
      summary: Each metric's types, help texts and units
      parameters:
        - {name: metric, in: query, schema: {type: string}, description: Only this one}
        - {$ref: "#/components/parameters/limit"}
        - {name: limit_per_metric, in: query, schema: {type: integer}, description: The most entries of each}
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *metadata
  /api/v1/status/tsdb:
    get: &tsdb
      tags: [Prometheus]
      summary: Cardinality
      parameters:
        - {$ref: "#/components/parameters/matches"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    post: *tsdb
  /api/v1/status/buildinfo:
    get:
      tags: [Prometheus]
      summary: The version of Prometheus's API, and annal's as the revision
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/rules:
    get:
      tags: [Prometheus]
      summary: Always empty
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/alerts:
    get:
      tags: [Prometheus]
      summary: Always empty
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/targets:
    get:
      tags: [Prometheus]
      summary: Always empty
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/admin/tsdb/delete_series:
    post: &delete_series
      tags: [Prometheus]
      summary: Delete samples
      parameters:
        - {$ref: "#/components/parameters/required_matches"}
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/through"}
      x-example-queries:
        - match[]=strokes
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    put: *delete_series
  /api/v1/admin/tsdb/clean_tombstones:
    post: &clean_tombstones
      tags: [Prometheus]
      summary: Compact
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    put: *clean_tombstones
  /api/v1/admin/tsdb/snapshot:
    post: &snapshot
      tags: [Prometheus]
      summary: Take a snapshot
      parameters:
        - {name: skip_head, in: query, schema: {type: boolean}, description: Has no effect}
      responses:
        "200": {$ref: "#/components/responses/Prometheus"}
        default: {$ref: "#/components/responses/Error"}
    put: *snapshot
  /federate:
    get: &federate
      tags: [Prometheus]
      summary: Each series' newest float
      parameters:
        - {$ref: "#/components/parameters/matches"}
      x-example-queries:
        - match[]=temp
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
    post: *federate
  /metrics:
    get:
      tags: [Prometheus]
      summary: The server's own metrics
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /-/healthy:
    get:
      tags: [Prometheus]
      summary: 200 as soon as it listens
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /-/ready:
    get:
      tags: [Prometheus]
      summary: 503 until the store is open
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /write:
    post:
      tags: [InfluxDB]
      summary: Line protocol, as for InfluxDB 1
      parameters:
        - {$ref: "#/components/parameters/db"}
        - {name: rp, in: query, schema: {type: string},
           description: "Unless it is the default, it becomes a label"}
        - {$ref: "#/components/parameters/precision"}
      requestBody:
        required: true
        content:
          text/plain: {example: "boiler,site=x temp=81.5"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v2/write:
    post:
      tags: [InfluxDB]
      summary: Line protocol, as for InfluxDB 2
      parameters:
        - {name: bucket, in: query, schema: {type: string}, description: Becomes the label influx_db}
        - {$ref: "#/components/parameters/precision"}
      requestBody:
        required: true
        content:
          text/plain: {example: "boiler,site=x temp=81.5"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/v3/write_lp:
    post:
      tags: [InfluxDB]
      summary: Line protocol, as for InfluxDB 3
      parameters:
        - {$ref: "#/components/parameters/db"}
        - {$ref: "#/components/parameters/precision"}
        - {name: accept_partial, in: query, schema: {type: boolean, default: true},
           description: Store the good lines of a request that has bad ones}
      requestBody:
        required: true
        content:
          text/plain: {example: "boiler,site=x temp=81.5"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /query:
    get: &influxql
      tags: [InfluxDB]
      summary: Accept CREATE DATABASE, and no other InfluxQL
      parameters:
        - {name: q, in: query, required: true, schema: {type: string}, description: The statement}
      x-example-queries:
        - q=CREATE DATABASE plant
      responses:
        "200": {description: The answer, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
    post: *influxql
  /ping:
    get:
      tags: [InfluxDB]
      summary: A probe, for IoTDB's clients too
      security: []
      responses:
        "200": {description: The answer, content: {application/json: {schema: {type: object}}}}
        "204": {description: To InfluxDB's clients}
        default: {$ref: "#/components/responses/Error"}
  /health:
    get:
      tags: [InfluxDB]
      summary: A probe
      security: []
      responses:
        "200": {description: The answer, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /ready:
    get:
      tags: [InfluxDB]
      summary: A probe
      security: []
      responses:
        "200": {description: The answer, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /rest/v2/nonQuery:
    post:
      tags: [IoTDB]
      summary: Run a statement that changes something
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Statement"}
            example: {sql: "insert into root.p.d(time, t) values (1, 1.5)"}
      responses:
        "200":
          description: "Code 200, or an error"
          content: {application/json: {schema: {$ref: "#/components/schemas/IotdbStatus"}}}
        default: {$ref: "#/components/responses/IotdbError"}
  /rest/v2/insertTablet:
    post:
      tags: [IoTDB]
      summary: Insert columns of one device
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [device, timestamps, measurements, data_types, values]}
            example: {device: root.p.d, timestamps: [2], measurements: [t], data_types: [DOUBLE], values: [[2.5]]}
      responses:
        "200":
          description: "Code 200, or an error"
          content: {application/json: {schema: {$ref: "#/components/schemas/IotdbStatus"}}}
        default: {$ref: "#/components/responses/IotdbError"}
  /rest/v2/insertRecords:
    post:
      tags: [IoTDB]
      summary: Insert rows of any devices
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [devices, timestamps, measurements_list, data_types_list, values_list]}
            example:
              {devices: [root.p.d], timestamps: [3], measurements_list: [[t]], data_types_list: [[DOUBLE]],
               values_list: [[3.5]]}
      responses:
        "200":
          description: "Code 200, or an error"
          content: {application/json: {schema: {$ref: "#/components/schemas/IotdbStatus"}}}
        default: {$ref: "#/components/responses/IotdbError"}
  /rest/v2/query:
    post:
      tags: [IoTDB]
      summary: Run a query of tree SQL
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Statement"}
            example: {sql: select t from root.p.d}
      responses:
        "200":
          description: "The columns, or an error"
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/IotdbError"}
  /:
    get:
      tags: [Web page]
      summary: The page
      security: []
      responses:
        "200": {description: The page, content: {text/html: {}}}
        default: {$ref: "#/components/responses/Error"}
  /web/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string}, example: licences.txt}
    get:
      tags: [Web page]
      summary: One of the page's files
      security: []
      responses:
        "200": {description: The file, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password}
  parameters:
    path:
      {name: path, in: query, schema: {type: array, items: {type: string}},
       description: A path pattern. Give it or match}
    match:
      {name: match, in: query, schema: {type: array, items: {type: string}}, description: A PromQL selector}
    start:
      {name: start, in: query, schema: {$ref: "#/components/schemas/Time"}, description: Included}
    end:
      {name: end, in: query, schema: {$ref: "#/components/schemas/Time"}, description: Not included}
    where:
      {name: where, in: query, schema: {type: string},
       description: "A condition on attributes, such as speed>80"}
    dry_run:
      {name: dry_run, in: query, schema: {type: boolean, default: false}, description: Change nothing}
    time:
      {name: time, in: query, schema: {$ref: "#/components/schemas/Time"},
       description: By default the next free nanosecond from now}
    quality:
      {name: quality, in: query, schema: {type: string, default: Good}, description: An OPC UA status code}
    attr:
      {name: attr.NAME, in: query, schema: {type: string},
       description: "An attribute, with its name for NAME"}
    attrs:
      {name: attrs, in: query, schema: {type: string},
       description: "Attributes as a JSON object, which keep their types"}
    overwrite:
      {name: overwrite, in: query, schema: {type: boolean}, description: Replace another object at that time}
    on_conflict:
      {name: on_conflict, in: query, schema: {type: string, enum: [next]},
       description: Or take the next free nanosecond}
    query:
      {name: query, in: query, required: true, schema: {type: string}, description: PromQL}
    matches:
      {name: "match[]", in: query, schema: {type: array, items: {type: string}}, description: A selector}
    required_matches:
      {name: "match[]", in: query, required: true, schema: {type: array, items: {type: string}},
       description: A selector}
    from:
      {name: start, in: query, schema: {$ref: "#/components/schemas/Time"}, description: Included}
    through:
      {name: end, in: query, schema: {$ref: "#/components/schemas/Time"}, description: Included}
    limit:
      {name: limit, in: query, schema: {type: integer}, description: The most results}
    timeout:
      {name: timeout, in: query, schema: {type: string}, description: "Seconds, or like 1m30s"}
    lookback_delta:
      {name: lookback_delta, in: query, schema: {type: string}, description: "Seconds, or like 5m"}
    db:
      {name: db, in: query, schema: {type: string}, description: Becomes the label influx_db}
    precision:
      {name: precision, in: query, schema: {type: string},
       description: "Of times: ns, us, ms, s, m, h or auto"}
  responses:
    Done:
      description: Done, and on disk
    Changed:
      description: How many series it reaches
      content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}
    Text:
      description: Text
      content: {text/plain: {}}
    Prometheus:
      description: The answer
      content: {application/json: {schema: {$ref: "#/components/schemas/Prometheus"}}}
    Error:
      description: The cause. After a 503, retry
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    IotdbError:
      description: The cause
      content: {application/json: {schema: {$ref: "#/components/schemas/IotdbStatus"}}}
  schemas:
    Time:
      description: RFC 3339 or Unix seconds, to the nanosecond. Replies have RFC 3339 in UTC
      type: [string, number]
    ValueType:
      type: string
      enum: [float, int, uint, bool, text, histogram]
    Error:
      type: object
      required: [status, errorType, error]
      properties:
        status: {const: error}
        errorType: {type: string}
        error: {type: string}
    Sample:
      type: object
      required: [t]
      properties:
        t: {$ref: "#/components/schemas/Time"}
        v: {description: "A number, boolean, text, histogram or object, or null for none"}
        q: {type: [string, integer], description: An OPC UA status code, default: Good}
        type: {$ref: "#/components/schemas/ValueType"}
        bits: {type: string, description: "The bits of a NaN, in hexadecimal"}
        flags: {type: array, items: {type: string}}
    Series:
      description: A series' names and settings
      type: object
      properties:
        path: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
        unit: {type: string}
        description: {type: string}
        stepped: {type: boolean}
        hold: {type: boolean}
    Entry:
      allOf: [{$ref: "#/components/schemas/Series"}]
      type: object
      properties:
        type: {$ref: "#/components/schemas/ValueType"}
        samples: {type: array, items: {$ref: "#/components/schemas/Sample"}}
        next: {$ref: "#/components/schemas/Time"}
    History:
      type: object
      required: [series]
      properties:
        series: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    Node:
      allOf: [{$ref: "#/components/schemas/Series"}]
      type: object
      required: [name, has_children, is_series]
      properties:
        name: {type: string}
        has_children: {type: boolean}
        is_series: {type: boolean}
    Nodes:
      type: object
      required: [nodes]
      properties:
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        next: {type: string}
    Found:
      type: object
      required: [total, series]
      properties:
        total: {type: integer}
        series: {type: array, items: {$ref: "#/components/schemas/Series"}}
    SettingsRules:
      type: object
      required: [rules]
      properties:
        rules: {type: array, items: {$ref: "#/components/schemas/Series"}}
    Changed:
      type: object
      required: [series, dry_run]
      properties:
        series: {type: integer}
        dry_run: {type: boolean}
    Deleted:
      description: Only an erase has kept_files and snapshots, which still hold the objects
      allOf: [{$ref: "#/components/schemas/Changed"}]
      type: object
      required: [count]
      properties:
        count: {type: integer}
        kept_files: {type: array, items: {type: string}}
        snapshots: {type: array, items: {type: string}}
    Receipt:
      type: object
      required: [path, t, size, url, etag]
      properties:
        path: {type: string}
        t: {$ref: "#/components/schemas/Time"}
        size: {type: integer}
        url: {type: string}
        etag: {type: string}
    Receipts:
      type: object
      required: [objects]
      properties:
        objects: {type: array, items: {$ref: "#/components/schemas/Receipt"}}
    Caller:
      type: object
      required: [name, has_token, rights, confined_to]
      properties:
        name: {type: string}
        has_token: {type: boolean}
        rights: {type: array, items: {type: string}}
        confined_to: {type: [object, "null"], required: [paths, selectors]}
    Retention:
      type: object
      required: [default, rules, quota, stored_bytes, clock_doubt_seconds]
      properties:
        default: {type: string}
        rules: {type: array, items: {type: object, required: [keep, source]}}
        quota: {type: [object, "null"], required: [bytes, when_full]}
        stored_bytes: {type: integer}
        clock_doubt_seconds: {type: integer}
    Expiry:
      type: object
      required: [dry_run, matched, expired]
      properties:
        dry_run: {type: boolean}
        matched: {type: integer}
        expired: {type: object, required: [series, samples, objects, object_bytes, largest]}
    Advance:
      type: object
      required: [advanced_seconds]
      properties:
        advanced_seconds: {type: integer}
    Snapshot:
      type: object
      required: [name, created, bytes, own_bytes, path, objects_path]
      properties:
        name: {type: string}
        created: {type: [string, "null"]}
        bytes: {type: integer}
        own_bytes: {type: integer}
        path: {type: string}
        objects_path: {type: [string, "null"]}
    Snapshots:
      type: object
      required: [snapshots]
      properties:
        snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
    Scrub:
      type: object
      required: [enabled, running, checked_bytes, total_bytes, last_finished, damage]
      properties:
        enabled: {type: boolean}
        running: {type: boolean}
        checked_bytes: {type: integer}
        total_bytes: {type: integer}
        last_finished: {type: [string, "null"]}
        damage: {type: array, items: {type: object, required: [file, offset, cause, found, mended]}}
    Prometheus:
      type: object
      required: [status, data]
      properties:
        status: {const: success}
        data: {description: As in Prometheus 3.5}
        warnings: {type: array, items: {type: string}}
        infos: {type: array, items: {type: string}}
    Statement:
      type: object
      required: [sql]
      properties:
        sql: {type: string}
        row_limit: {type: integer, default: 10000}
    IotdbStatus:
      type: object
      required: [code, message]
      properties:
        code: {type: integer}
        message: {type: string}
    Replicas:
      type: object
      required: [replicas]
      properties:
        replicas: {type: array, items: {type: object, required: [name, up, lag_seconds, sent_samples, sent_bytes]}}
