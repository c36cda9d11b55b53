//! The methods of IoTDB's client service that a session answers.

use crate::inserts::Form;

/// What a request costs, by which a server chooses its thread and its budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// It touches only the session.
    Light,
    /// It may run a query.
    Read,
    /// It decodes and stores.
    Write,
}

#[derive(Clone, Copy)]
pub(crate) enum Method {
    OpenSession,
    CloseSession,
    RequestStatementId,
    GetTimeZone,
    SetTimeZone,
    /// Any statement, whichever of the three calls brings it.
    Execute(Work),
    RawQuery,
    LastQuery,
    Fetch,
    CloseOperation,
    Insert(Form),
    /// Decodes an insert, and stores nothing.
    TestInsert(Form),
    SetStorageGroup,
    DeleteStorageGroups,
    CreateTimeseries,
    CreateAlignedTimeseries,
    CreateMultiTimeseries,
    DeleteTimeseries,
    DeleteData,
    /// Refused with a status, since the Python client takes an exception for a lost connection.
    Template {
        is_query: bool,
    },
}

const METHODS: &[(&str, Method)] = &[
    ("openSession", Method::OpenSession),
    ("closeSession", Method::CloseSession),
    ("requestStatementId", Method::RequestStatementId),
    ("getTimeZone", Method::GetTimeZone),
    ("setTimeZone", Method::SetTimeZone),
    ("executeQueryStatementV2", Method::Execute(Work::Read)),
    ("executeStatementV2", Method::Execute(Work::Read)),
    ("executeUpdateStatementV2", Method::Execute(Work::Write)),
    ("executeRawDataQueryV2", Method::RawQuery),
    ("executeLastDataQueryV2", Method::LastQuery),
    ("fetchResultsV2", Method::Fetch),
    ("closeOperation", Method::CloseOperation),
    ("cancelOperation", Method::CloseOperation),
    ("insertRecord", Method::Insert(Form::Record)),
    ("insertRecords", Method::Insert(Form::Records)),
    ("insertRecordsOfOneDevice", Method::Insert(Form::RecordsOfOneDevice)),
    ("insertStringRecord", Method::Insert(Form::Record)),
    ("insertStringRecords", Method::Insert(Form::Records)),
    ("insertStringRecordsOfOneDevice", Method::Insert(Form::RecordsOfOneDevice)),
    ("insertTablet", Method::Insert(Form::Tablet)),
    ("insertTablets", Method::Insert(Form::Tablets)),
    ("testInsertRecord", Method::TestInsert(Form::Record)),
    ("testInsertRecords", Method::TestInsert(Form::Records)),
    ("testInsertTablet", Method::TestInsert(Form::Tablet)),
    ("testInsertTablets", Method::TestInsert(Form::Tablets)),
    ("setStorageGroup", Method::SetStorageGroup),
    ("deleteStorageGroups", Method::DeleteStorageGroups),
    ("createTimeseries", Method::CreateTimeseries),
    ("createAlignedTimeseries", Method::CreateAlignedTimeseries),
    ("createMultiTimeseries", Method::CreateMultiTimeseries),
    ("deleteTimeseries", Method::DeleteTimeseries),
    ("deleteData", Method::DeleteData),
    ("createSchemaTemplate", Method::Template { is_query: false }),
    ("appendSchemaTemplate", Method::Template { is_query: false }),
    ("pruneSchemaTemplate", Method::Template { is_query: false }),
    ("setSchemaTemplate", Method::Template { is_query: false }),
    ("unsetSchemaTemplate", Method::Template { is_query: false }),
    ("dropSchemaTemplate", Method::Template { is_query: false }),
    ("querySchemaTemplate", Method::Template { is_query: true }),
];

impl Method {
    pub fn named(name: &str) -> Option<(&'static str, Self)> {
        METHODS.iter().find(|method| method.0 == name).copied()
    }

    pub fn work(self) -> Work {
        use Method::*;
        match self {
            OpenSession
            | CloseSession
            | RequestStatementId
            | GetTimeZone
            | SetTimeZone
            | CloseOperation
            | Template { .. } => Work::Light,
            Execute(work) => work,
            RawQuery | LastQuery | Fetch => Work::Read,
            _ => Work::Write,
        }
    }
}
