//! CityJSON and CityJSONSeq.
