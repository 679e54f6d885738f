# The ids, the label and the objective are guesses unless you named them.
protocol: secureboost  # one of hetero_lr, vflwc, secureboost, vf2boost
backend: elgamal  # or paillier
validation_fraction: 0.2  # or give the guest a `validation` file
parties:
  bank_data:
    role: guest
    data: bank_data.csv
    id: id  # read as text: 007 is not 7
    label: y
    positive_label: 1  # or 0
    # predict: applicants.csv  # the rows for vfl predict to score
    # address: this.machine:7000  # where hosts reach it in vfl party
    # tls: {ca: certs/ca.pem, cert: certs/bank_data.crt, key: certs/bank_data.key}  # for vfl party; see vfl certs
    # categorical: [postcode]  # numbers that are really names
  host1_data:
    role: host
    data: host1_data.csv
    id: id  # read as text: 007 is not 7
    # tls: {ca: certs/ca.pem, cert: certs/host1_data.crt, key: certs/host1_data.key}  # for vfl party; see vfl certs
    # disclose: true  # lets the guest call these columns by name, as in reasons
    # categorical: [postcode]  # numbers that are really names
params:
  objective: binary
  n_estimators: 30
  max_depth: 4
  learning_rate: 0.3
  partitions: hidden  # with shown ones, hosts can infer the labels
