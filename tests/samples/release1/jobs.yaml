# Recorded from release 0.1.0 (a31c1f9). Never edit it to pass a test.
# Jobs as given, and values of their keys once loaded.
defaults of hetero_lr:
  given: {protocol: hetero_lr, dataset: synthetic}
  loaded: {protocol: hetero_lr, backend.name: elgamal, backend.max_bits: 48, engine.name: local, engine.address: null,
    engine.workers: null, engine.tls: null, engine.spool: null, seed: 0, dataset.name: synthetic, dataset.hosts: 1,
    dataset.validation_fraction: null, dataset.rows: null, dataset.features: null, validation_fraction: 0.2,
    params.optimizer: newton, params.epochs: 30, params.l2: 1.0, params.tol: 0.0, params.learning_rate: null,
    params.batch_size: null, accept_label_leakage: false, network.bandwidth: null, network.latency: 0.0,
    timeout: 30.0, start_timeout: null, run: ''}
defaults of vflwc:
  given: {protocol: vflwc, dataset: synthetic}
  loaded: {protocol: vflwc, backend.name: elgamal, backend.max_bits: 48, engine.name: local, engine.address: null,
    engine.workers: null, engine.tls: null, engine.spool: null, seed: 0, dataset.name: synthetic, dataset.hosts: 1,
    dataset.validation_fraction: null, dataset.rows: null, dataset.features: null, validation_fraction: 0.2,
    params.optimizer: newton, params.epochs: 30, params.l2: 1.0, params.tol: 0.0, params.learning_rate: null,
    params.batch_size: null, accept_label_leakage: false, network.bandwidth: null, network.latency: 0.0,
    timeout: 30.0, start_timeout: null, run: ''}
defaults of secureboost:
  given: {protocol: secureboost, dataset: synthetic}
  loaded: {protocol: secureboost, backend.name: elgamal, backend.max_bits: 48, engine.name: local, engine.address: null,
    engine.workers: null, engine.tls: null, engine.spool: null, seed: 0, dataset.name: synthetic, dataset.hosts: 1,
    dataset.validation_fraction: null, dataset.rows: null, dataset.features: null, validation_fraction: 0.2,
    params.objective: binary, params.n_estimators: 30, params.max_depth: 4, params.learning_rate: 0.3,
    params.max_bin: 32, params.reg_lambda: 1.0, params.gamma: 0.0, params.min_child_weight: 1.0, params.subsample: 1.0,
    params.colsample_bytree: 1.0, params.early_stopping_rounds: null, params.goss: null, params.guest_only_trees: 1,
    accept_label_leakage: false, network.bandwidth: null, network.latency: 0.0, timeout: 30.0, start_timeout: null,
    run: ''}
defaults of vf2boost:
  given: {protocol: vf2boost, dataset: synthetic}
  loaded: {protocol: vf2boost, backend.name: elgamal, backend.max_bits: 48, engine.name: local, engine.address: null,
    engine.workers: null, engine.tls: null, engine.spool: null, seed: 0, dataset.name: synthetic, dataset.hosts: 1,
    dataset.validation_fraction: null, dataset.rows: null, dataset.features: null, validation_fraction: 0.2,
    params.objective: binary, params.n_estimators: 30, params.max_depth: 4, params.learning_rate: 0.3,
    params.max_bin: 32, params.reg_lambda: 1.0, params.gamma: 0.0, params.min_child_weight: 1.0, params.subsample: 1.0,
    params.colsample_bytree: 1.0, params.early_stopping_rounds: null, params.goss: null, params.guest_only_trees: 1,
    accept_label_leakage: false, network.bandwidth: null, network.latency: 0.0, timeout: 30.0, start_timeout: null,
    run: ''}
defaults of parties:
  given:
    protocol: hetero_lr
    parties:
      bank: {role: guest}
      telco: {role: host}
      notary: {role: coordinator}
  loaded:
    protocol: hetero_lr
    backend.name: elgamal
    backend.max_bits: 48
    engine.name: local
    engine.address: null
    engine.workers: null
    engine.tls: null
    engine.spool: null
    seed: 0
    parties.bank.role: guest
    parties.bank.data: null
    parties.bank.validation: null
    parties.bank.predict: null
    parties.bank.id: [id]
    parties.bank.label: null
    parties.bank.features: null
    parties.bank.drop: []
    parties.bank.categorical: []
    parties.bank.weight: null
    parties.bank.positive_label: null
    parties.bank.header: true
    parties.bank.delimiter: null
    parties.bank.decimal: null
    parties.bank.encoding: null
    parties.bank.sheet: null
    parties.bank.address: null
    parties.bank.listen: null
    parties.bank.tls: null
    parties.bank.tls_name: null
    parties.bank.threads: null
    parties.bank.engine: null
    parties.bank.cpus: null
    parties.bank.memory: null
    parties.telco.role: host
    parties.telco.data: null
    parties.telco.validation: null
    parties.telco.predict: null
    parties.telco.id: [id]
    parties.telco.label: null
    parties.telco.features: null
    parties.telco.drop: []
    parties.telco.categorical: []
    parties.telco.weight: null
    parties.telco.positive_label: null
    parties.telco.header: true
    parties.telco.delimiter: null
    parties.telco.decimal: null
    parties.telco.encoding: null
    parties.telco.sheet: null
    parties.telco.address: null
    parties.telco.listen: null
    parties.telco.tls: null
    parties.telco.tls_name: null
    parties.telco.threads: null
    parties.telco.engine: null
    parties.telco.cpus: null
    parties.telco.memory: null
    parties.notary.role: coordinator
    parties.notary.data: null
    parties.notary.validation: null
    parties.notary.predict: null
    parties.notary.id: [id]
    parties.notary.label: null
    parties.notary.features: null
    parties.notary.drop: []
    parties.notary.categorical: []
    parties.notary.weight: null
    parties.notary.positive_label: null
    parties.notary.header: true
    parties.notary.delimiter: null
    parties.notary.decimal: null
    parties.notary.encoding: null
    parties.notary.sheet: null
    parties.notary.address: null
    parties.notary.listen: null
    parties.notary.tls: null
    parties.notary.tls_name: null
    parties.notary.threads: null
    parties.notary.engine: null
    parties.notary.cpus: null
    parties.notary.memory: null
    dataset: null
    validation_fraction: 0.2
    params.optimizer: newton
    params.epochs: 30
    params.l2: 1.0
    params.tol: 0.0
    params.learning_rate: null
    params.batch_size: null
    accept_label_leakage: false
    network.bandwidth: null
    network.latency: 0.0
    timeout: 30.0
    start_timeout: null
    run: ''
every key of a party:
  given:
    protocol: vflwc
    parties:
      bank:
        role: guest
        data: a.csv
        validation: b.csv
        predict: c.csv
        id: [k, l]
        label: y
        features: [f, g]
        drop: d
        categorical: [g]
        weight: w
        positive_label: 1
        header: [k, l]
        delimiter: tab
        decimal: ','
        encoding: cp1252
        sheet: s
        address: bank.example:7000
        listen: 0.0.0.0:7001
        tls: {ca: ca.pem, cert: own.crt, key: own.key}
        tls_name: n
        threads: 2
        engine:
          name: dask
          address: tls://scheduler.example:8786
          tls: {ca: ca.pem, cert: own.crt, key: own.key}
          spool: spool
        cpus: 1.5
        memory: 2GiB
      telco: {role: host, id: k, header: false, delimiter: ;, decimal: ., engine: local, memory: 500MB}
  loaded:
    protocol: vflwc
    parties.bank.role: guest
    parties.bank.data: a.csv
    parties.bank.validation: b.csv
    parties.bank.predict: c.csv
    parties.bank.id: [k, l]
    parties.bank.label: y
    parties.bank.features: [f, g]
    parties.bank.drop: [d]
    parties.bank.categorical: [g]
    parties.bank.weight: w
    parties.bank.positive_label: '1'
    parties.bank.header: [k, l]
    parties.bank.delimiter: "\t"
    parties.bank.decimal: ','
    parties.bank.encoding: cp1252
    parties.bank.sheet: s
    parties.bank.address: bank.example:7000
    parties.bank.listen: 0.0.0.0:7001
    parties.bank.tls.ca: ca.pem
    parties.bank.tls.cert: own.crt
    parties.bank.tls.key: own.key
    parties.bank.tls_name: n
    parties.bank.threads: 2
    parties.bank.engine.name: dask
    parties.bank.engine.address: tls://scheduler.example:8786
    parties.bank.engine.tls.ca: ca.pem
    parties.bank.engine.tls.cert: own.crt
    parties.bank.engine.tls.key: own.key
    parties.bank.engine.spool: spool
    parties.bank.cpus: 1.5
    parties.bank.memory: 2147483648.0
    parties.telco.role: host
    parties.telco.id: [k]
    parties.telco.header: false
    parties.telco.delimiter: ;
    parties.telco.decimal: .
    parties.telco.engine.name: local
    parties.telco.memory: 500000000.0
every key of a job:
  given:
    protocol: vflwc
    backend: {name: elgamal, max_bits: 40, table_bits: 16}
    engine: {name: dask, workers: 2}
    seed: 3
    dataset: {name: synthetic, hosts: 2, validation_fraction: 0.1, rows: 100, features: 6}
    validation_fraction: 0.3
    accept_label_leakage: true
    network: {bandwidth: 100Mbit, latency: 20ms}
    timeout: 2min
    start_timeout: 45
    run: r
    params: {optimizer: newton, epochs: 2, l2: 0.5, tol: 0.01, learning_rate: 0.1, batch_size: 50}
  loaded: {protocol: vflwc, backend.name: elgamal, backend.max_bits: 40, backend.table_bits: 16, engine.name: dask,
    engine.workers: 2, seed: 3, dataset.name: synthetic, dataset.hosts: 2, dataset.validation_fraction: 0.1,
    dataset.rows: 100, dataset.features: 6, validation_fraction: 0.3, params.optimizer: newton, params.epochs: 2,
    params.l2: 0.5, params.tol: 0.01, params.learning_rate: 0.1, params.batch_size: 50, accept_label_leakage: true,
    network.bandwidth: 100000000.0, network.latency: 0.02, timeout: 120.0, start_timeout: 45.0, run: r}
every key of the trees:
  given:
    protocol: secureboost
    dataset: synthetic
    params: {objective: binary, n_estimators: 2, max_depth: 3, learning_rate: 0.1, max_bin: 8, reg_lambda: 2,
      gamma: 1, min_child_weight: 3, subsample: 0.5, colsample_bytree: 0.6, early_stopping_rounds: 4,
      goss: false, guest_only_trees: 0}
  loaded: {protocol: secureboost, dataset.name: synthetic, params.objective: binary, params.n_estimators: 2,
    params.max_depth: 3, params.learning_rate: 0.1, params.max_bin: 8, params.reg_lambda: 2.0, params.gamma: 1.0,
    params.min_child_weight: 3.0, params.subsample: 0.5, params.colsample_bytree: 0.6, params.early_stopping_rounds: 4,
    params.goss: null, params.guest_only_trees: 0}
goss by its switch:
  given:
    protocol: secureboost
    dataset: synthetic
    accept_label_leakage: true
    params: {goss: true}
  loaded: {protocol: secureboost, dataset.name: synthetic, params.goss.top_rate: 0.2, params.goss.other_rate: 0.1,
    accept_label_leakage: true}
goss by its rates:
  given:
    protocol: vf2boost
    dataset: synthetic
    accept_label_leakage: true
    params:
      goss: {top_rate: 0.3, other_rate: 0.4}
  loaded: {protocol: vf2boost, dataset.name: synthetic, params.goss.top_rate: 0.3, params.goss.other_rate: 0.4,
    accept_label_leakage: true}
optimizer sgd:
  given:
    protocol: vflwc
    dataset: synthetic
    params: {optimizer: sgd}
  loaded: {protocol: vflwc, dataset.name: synthetic, params.optimizer: sgd}
optimizer adam:
  given:
    protocol: vflwc
    dataset: synthetic
    params: {optimizer: adam}
  loaded: {protocol: vflwc, dataset.name: synthetic, params.optimizer: adam}
objective multiclass:
  given:
    protocol: secureboost
    dataset: synthetic
    params: {objective: multiclass}
  loaded: {protocol: secureboost, dataset.name: synthetic, params.objective: multiclass}
objective regression:
  given:
    protocol: secureboost
    dataset: synthetic
    params: {objective: regression}
  loaded: {protocol: secureboost, dataset.name: synthetic, params.objective: regression}
dataset breast_cancer:
  given: {protocol: vflwc, dataset: breast_cancer}
  loaded: {protocol: vflwc, dataset.name: breast_cancer}
dataset ionosphere:
  given: {protocol: vflwc, dataset: ionosphere}
  loaded: {protocol: vflwc, dataset.name: ionosphere}
dataset mnist:
  given: {protocol: vflwc, dataset: mnist}
  loaded: {protocol: vflwc, dataset.name: mnist}
backend paillier:
  given:
    protocol: secureboost
    dataset: synthetic
    backend: {name: paillier, key_bits: 2048}
  loaded: {protocol: secureboost, backend.name: paillier, backend.key_bits: 2048, dataset.name: synthetic}
backend phe:
  given:
    protocol: secureboost
    dataset: synthetic
    backend: {name: phe, key_bits: 2048}
  loaded: {protocol: secureboost, backend.name: phe, backend.key_bits: 2048, dataset.name: synthetic}
backend ou:
  given:
    protocol: secureboost
    dataset: synthetic
    backend: {name: ou, key_bits: 2048}
  loaded: {protocol: secureboost, backend.name: ou, backend.key_bits: 2048, dataset.name: synthetic}
backend twisted-elgamal:
  given:
    protocol: vflwc
    dataset: synthetic
    backend: {name: twisted-elgamal, table_bits: 16}
  loaded: {protocol: vflwc, backend.name: twisted-elgamal, backend.table_bits: 16, dataset.name: synthetic}
backend elgamal-bsgs:
  given: {protocol: vflwc, dataset: synthetic, backend: elgamal-bsgs}
  loaded: {protocol: vflwc, backend.name: elgamal-bsgs, dataset.name: synthetic}
backend plain:
  given: {protocol: vflwc, dataset: synthetic, backend: plain}
  loaded: {protocol: vflwc, backend.name: plain, dataset.name: synthetic}
units like 1Gbps:
  given:
    protocol: vflwc
    dataset: synthetic
    network: {bandwidth: 1Gbps, latency: 500us}
    timeout: 500ms
  loaded: {protocol: vflwc, dataset.name: synthetic, network.bandwidth: 1000000000.0, network.latency: 0.0005,
    timeout: 0.5}
units like 10MB/s:
  given:
    protocol: vflwc
    dataset: synthetic
    network: {bandwidth: 10MB/s, latency: 1s}
    timeout: 5s
  loaded: {protocol: vflwc, dataset.name: synthetic, network.bandwidth: 80000000.0, network.latency: 1.0,
    timeout: 5.0}
units like 64kbit/s:
  given:
    protocol: vflwc
    dataset: synthetic
    network: {bandwidth: 64kbit/s, latency: 0}
    timeout: 7
  loaded: {protocol: vflwc, dataset.name: synthetic, network.bandwidth: 64000.0, network.latency: 0.0,
    timeout: 7.0}
units like 2Mb/s:
  given:
    protocol: vflwc
    dataset: synthetic
    network: {bandwidth: 2Mb/s, latency: 0.5 ms}
    timeout: 1min
  loaded: {protocol: vflwc, dataset.name: synthetic, network.bandwidth: 2000000.0, network.latency: 0.0005,
    timeout: 60.0}
units like 3MBps:
  given:
    protocol: vflwc
    dataset: synthetic
    network: {bandwidth: 3MBps, latency: 1e1ms}
    timeout: '1.5'
  loaded: {protocol: vflwc, dataset.name: synthetic, network.bandwidth: 24000000.0, network.latency: 0.01,
    timeout: 1.5}
units of memory:
  given:
    protocol: vflwc
    parties:
      bank: {role: guest}
      h0: {role: host, memory: 512m}
      h1: {role: host, memory: 2g}
      h2: {role: host, memory: 2G}
      h3: {role: host, memory: 1Gi}
      h4: {role: host, memory: 1.5GB}
      h5: {role: host, memory: 65536k}
      h6: {role: host, memory: 1TiB}
  loaded: {protocol: vflwc, parties.bank.role: guest, parties.h0.role: host, parties.h0.memory: 536870912.0,
    parties.h1.role: host, parties.h1.memory: 2147483648.0, parties.h2.role: host, parties.h2.memory: 2147483648.0,
    parties.h3.role: host, parties.h3.memory: 1073741824.0, parties.h4.role: host, parties.h4.memory: 1500000000.0,
    parties.h5.role: host, parties.h5.memory: 67108864.0, parties.h6.role: host, parties.h6.memory: 1099511627776.0}
